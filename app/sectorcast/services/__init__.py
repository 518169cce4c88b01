"""Use cases: decoded inputs in, arrays and DataFrames with diagnostics out. No HTTP, no printing."""
