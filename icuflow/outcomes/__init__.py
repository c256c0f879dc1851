"""The kinds of thing that a model predicts. Models and evaluation know these, never tasks."""
