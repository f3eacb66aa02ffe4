"""The long-running process: poll, decide, deliver."""
