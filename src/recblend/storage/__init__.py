"""TOML specs and the model file."""
