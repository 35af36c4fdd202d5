"""From files to pixels: which files there are, and how each is decoded."""
