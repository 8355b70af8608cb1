"""What travels between a gateway and its receivers."""
