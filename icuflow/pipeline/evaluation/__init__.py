"""From predictions and cohorts to tables of aggregates."""
