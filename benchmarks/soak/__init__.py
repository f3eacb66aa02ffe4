"""kill -9, again and again, while the platform and the channels misbehave."""
