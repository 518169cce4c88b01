"""4D trajectories from flight plans and tracks, and the spherical geometry that they use."""
