"""General-purpose helpers: arrays, units, errors, caches and threads."""
