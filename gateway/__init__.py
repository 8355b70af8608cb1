"""The Monitor, the journal, the links and the daemon that joins them."""
