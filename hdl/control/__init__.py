"""Fetching commands and dealing them out, and the registers."""
