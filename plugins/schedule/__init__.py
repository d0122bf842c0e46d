"""Fetch schedules."""
