"""A heart monitor that says low, average, high or unknown, and why."""
