"""Keeping the process going: scheduling, reloads, signals, and faults of its own."""
