"""Searches for the flow measures that relieve the hotspots of a forecast."""
