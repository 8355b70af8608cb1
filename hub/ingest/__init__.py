"""From the broker into the database."""
