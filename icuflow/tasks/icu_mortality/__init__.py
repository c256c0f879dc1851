"""Death after a window at the start of an ICU stay."""
