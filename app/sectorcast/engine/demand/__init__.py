"""Deterministic traffic counts and probabilistic demand per sector."""
