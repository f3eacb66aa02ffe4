"""Failures that a user can act on. The command line prints them without a traceback."""


class WatcherError(Exception):
    """Something failed; the message names the cause."""

    exit_code = 1


class UsageError(WatcherError):
    """The command line, the config or an input file is wrong."""

    exit_code = 2


class StorageError(WatcherError):
    """The database cannot be opened, read or written."""


class StorageUnavailable(StorageError):
    """The disk is full or the database locked, which may pass."""
