"""The database."""

from watcher.store.engine import Store, Transaction, is_database_error

__all__ = ["Store", "Transaction", "is_database_error"]
