"""Alembic runs this file, on the connection that `Database` hands it."""

from alembic import context

from pulsegate.hub.store.schema import metadata

if hasattr(context, "config"):  # Not on a plain import.
    context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
    context.run_migrations()
