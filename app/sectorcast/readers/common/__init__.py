"""Parsing and validation shared by the readers: compression, tables, times, numbers and text lines."""
