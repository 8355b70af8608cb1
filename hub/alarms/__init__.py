"""The alarm desk: one record for each event, kept in memory, so that paging never waits for the database."""
