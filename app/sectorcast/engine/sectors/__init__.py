"""Sector geometry: trajectory intersections, sector profiles, adjacency and outlines."""
