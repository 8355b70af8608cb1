"""What the API and the exports read from the database."""
