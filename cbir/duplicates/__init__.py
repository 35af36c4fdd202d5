"""Copies and near-copies among the indexed pictures."""
