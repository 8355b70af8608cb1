"""One module for each group of commands, with heavy imports inside the functions."""
