"""URL normalizers."""
