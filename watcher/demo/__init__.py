"""An embedded stand-in for the platform, and a scripted night on it. The tests use it too."""
