"""What the data means. Pure: no network, no database, and time is an argument."""
