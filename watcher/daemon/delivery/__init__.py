"""One courier for each channel: claim, render, send, mark."""
