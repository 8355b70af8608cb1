"""CPU, memory and start-up, beside NeuroKit2."""
