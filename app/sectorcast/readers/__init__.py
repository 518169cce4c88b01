"""Readers for external file and message formats."""
