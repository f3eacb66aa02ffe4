"""How light and how prompt the daemon is, against its targets and the alternatives."""
