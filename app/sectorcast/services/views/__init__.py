"""Use cases that supply maps and charts."""
