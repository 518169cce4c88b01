"""Seeded synthetic traffic for the demo, the tests and training."""
