"""One poller for each source: list, schedule, observe, record."""
