"""The ways in which asking a source fails. Each calls for a different reaction."""

from watcher.errors import WatcherError


class SourceError(WatcherError):
    """`status` is the HTTP status, if there was one; `retry_after` is in seconds."""

    def __init__(
        self, message: str, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Unreachable(SourceError):
    """No answer, or one that says to try later. Says nothing about the credentials."""


class TimedOut(Unreachable):
    pass


class BadReply(SourceError):
    """An answer that is not what the API describes, or is too large."""


class AuthFailed(SourceError):
    """There is no usable credential, or the platform rejected it."""


class Forbidden(SourceError):
    """The run belongs to someone else."""


class NotFound(SourceError):
    pass


class Unsupported(SourceError):
    """The source lacks this ability."""
