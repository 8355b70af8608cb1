"""Lines of numbers, as sketches print them and files hold them. The sampler uses this: no numpy here."""
