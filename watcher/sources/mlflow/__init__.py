"""Runs on an MLflow tracking server."""

from watcher.sources.mlflow.source import MlflowSource

__all__ = ["MlflowSource"]
