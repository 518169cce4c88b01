"""Readers for the advisories of the FAA Air Traffic Control System Command Center."""
