"""Parse filters."""
