"""The database: its tables, migrations and upkeep."""
