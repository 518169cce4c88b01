"""Training samples: model inputs as known at an issue time, paired with their labels."""
