"""Readers for replies of the EUROCONTROL Network Manager B2B service."""
