"""The ATFM delay forecast per flight."""
