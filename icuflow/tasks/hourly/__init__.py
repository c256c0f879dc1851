"""What the tasks that predict at every hour share."""
