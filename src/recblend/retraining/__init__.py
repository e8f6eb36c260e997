"""Replaces a live model safely: checks on its successor, kept versions, and training again."""
