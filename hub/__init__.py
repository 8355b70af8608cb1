"""Ingest, store, web page, alerts and exports for a fleet. Needs the `hub` extra."""
