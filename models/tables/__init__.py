"""Reading tables, and scoring them with a bundle. Needs only the core install."""
