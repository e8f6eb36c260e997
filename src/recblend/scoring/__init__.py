"""What every model shares: the protocol, queries, explanations and the one top-k."""
