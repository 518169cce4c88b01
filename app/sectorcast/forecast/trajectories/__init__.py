"""The trajectory forecast: a weighted ensemble of 4D trajectories per flight, from analogs and priors."""
