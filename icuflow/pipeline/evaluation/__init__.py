"""From predictions to metrics and the report."""
