"""Hyperparameter search, scored on held-out days."""
