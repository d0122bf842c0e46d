"""The built-in plugins, one folder for each extension point."""
