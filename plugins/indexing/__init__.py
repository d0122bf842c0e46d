"""Indexing filters."""
