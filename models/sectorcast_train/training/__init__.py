"""Training of each model, from samples to an exported bundle."""
