"""The hub under a simulated fleet."""
