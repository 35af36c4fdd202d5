"""Errors, settings, units and records: what every other package shares. Nothing here is slow to import."""
