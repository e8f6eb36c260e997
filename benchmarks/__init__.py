"""Times recblend beside its peers: `python -m benchmarks --help`."""
