"""Converting the results of use cases to API replies and DataFrames, with the same names and rounding."""
