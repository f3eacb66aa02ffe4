"""A run's life: from what we knew and what a poll saw, to what we know and what to say."""

from watcher.analysis.lifecycle.evaluate import evaluate, glance, wants_scalars
from watcher.analysis.lifecycle.observation import Observation, Progress

__all__ = ["Observation", "Progress", "evaluate", "glance", "wants_scalars"]
