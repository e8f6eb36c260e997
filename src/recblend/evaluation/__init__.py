"""Metrics, and the comparison of models on held-out data."""
