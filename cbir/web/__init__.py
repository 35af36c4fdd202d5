"""The page and the HTTP API behind it: a thin front over the API, for the `web` extra."""
