"""A virtual patient, and emulators of the chips and modems that the drivers talk to."""
