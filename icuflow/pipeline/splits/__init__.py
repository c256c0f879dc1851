"""How people are divided between training, validation and test."""
