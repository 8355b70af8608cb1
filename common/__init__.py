"""The few things that every package shares."""
