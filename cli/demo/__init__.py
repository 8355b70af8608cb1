"""Virtual patients on emulated chips, with a broker, a hub and a live view around them."""
