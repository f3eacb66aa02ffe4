"""Getting started: the first config, and the background service."""
