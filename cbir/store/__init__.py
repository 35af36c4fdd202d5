"""An index on disk. SQLite is the truth; the FAISS segments are derived from it."""
