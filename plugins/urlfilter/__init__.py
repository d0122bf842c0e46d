"""URL filters."""
