"""The kinds of task. Each is a folder with a `task.py`, and nothing else names it."""
