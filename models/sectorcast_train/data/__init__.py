"""Historical traffic from files, the database or the simulator, as archives on disk and sources in memory."""
