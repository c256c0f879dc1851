"""What models take in: hourly tensors, event graphs and summary features."""
