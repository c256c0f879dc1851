"""Models and their trainer: tensors in, tensors out. Nothing here reads a study or a source."""
