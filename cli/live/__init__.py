"""One real sensor on the desk, with a broker, a hub and reports around it."""
