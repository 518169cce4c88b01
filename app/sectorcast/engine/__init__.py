"""Deterministic and probabilistic computation on trajectories, sectors and regulations. No models and no I/O."""
