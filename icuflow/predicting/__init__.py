"""Scores new patients with a bundle alone, by the code that made its own inputs."""
