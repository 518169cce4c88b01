"""The route catalogue, route clustering and route charges."""
