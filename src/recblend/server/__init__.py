"""The HTTP service: a model file that learns from posted changes, and a database that keeps them."""
