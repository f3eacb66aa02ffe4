"""The real daemon, measured from outside: `soak` kills it, and `bench` times it."""
