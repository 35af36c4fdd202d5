"""Bringing an index up to date: what changed on disk, workers, commits."""
