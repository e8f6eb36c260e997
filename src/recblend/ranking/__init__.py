"""Two-stage ranking: sources retrieve candidates, features describe them, and a learned ranker orders them."""
