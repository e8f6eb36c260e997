"""A causal transformer that predicts the next item. JAX is imported for training only."""
