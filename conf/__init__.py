"""The default configuration and rule files."""
