"""Scoring filters."""
