"""A user's own examples and labels."""
