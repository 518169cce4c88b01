"""ATFM regulations: entries into regulated locations, and slot allocation."""
