"""From a query's features to ranked, verified pictures."""
