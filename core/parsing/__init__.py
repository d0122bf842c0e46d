"""Turns fetch records into documents and links."""
