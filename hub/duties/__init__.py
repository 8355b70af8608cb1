"""What the hub does unasked: repairing gaps, sending commands, and watching itself."""
