"""The Castform platform: every URL and payload shape, which nothing else knows."""
