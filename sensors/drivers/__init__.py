"""One driver for each chip. They run in the sampler process, so none of them imports numpy."""
