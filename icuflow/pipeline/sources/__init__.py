"""From raw files to the common tables, where the differences between databases end."""
