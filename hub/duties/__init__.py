"""What the hub does unasked: watching, paging, repairing gaps and sending commands."""
