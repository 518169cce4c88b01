"""The forecast of each flight's take-off time and flight time."""
