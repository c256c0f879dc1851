"""What a model learned from, as aggregates, and how other data compare with that."""
