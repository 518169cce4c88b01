"""The stored traffic: an append-only update log, partitioned by kind and day."""
