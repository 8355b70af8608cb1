"""Every figure in docs/accuracy.md, through `pulsegate analyze`."""
