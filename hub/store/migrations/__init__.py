"""Alembic migrations. The hub applies them when it opens the database."""
