"""Turns a study into steps, and joins the pipeline to the models. Knows nothing of Dagster."""
