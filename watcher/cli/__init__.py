"""The commands: thin, one file per group."""
