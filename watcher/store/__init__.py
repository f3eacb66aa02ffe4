"""The database."""

from watcher.store.engine import Store, Transaction

__all__ = ["Store", "Transaction"]
