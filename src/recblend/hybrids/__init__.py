"""Models whose fields hold models."""
