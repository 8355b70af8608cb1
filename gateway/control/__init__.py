"""What changes a running gateway: commands, settings and models."""
