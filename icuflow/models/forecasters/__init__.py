"""One file per model. The file's name is the model's name in a study."""
