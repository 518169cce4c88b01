"""The flow forecast per sector, its hotspots and its verification."""
