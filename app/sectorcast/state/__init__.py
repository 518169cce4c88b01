"""The merge policy for flight updates and messages, and the in-memory traffic state."""
