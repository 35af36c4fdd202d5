"""Gaussian-kernel SVMs: objects by a vote a feature, categories by a histogram a picture."""
