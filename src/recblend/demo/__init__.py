"""Data to try recblend on: a generated catalogue of films, or MovieLens."""
