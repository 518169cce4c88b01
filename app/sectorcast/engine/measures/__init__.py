"""Flow measures: changes to flights, and the optimisation of their effect on sector load."""
