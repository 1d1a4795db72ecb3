"""Networks. Each has a package with its own settings."""
