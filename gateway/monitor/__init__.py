"""The Monitor: chunks in, messages out."""
