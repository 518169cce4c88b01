"""Analogs: completed flights whose tracks stand for the paths that similar flights may take."""
