"""Turning alerts into messages, and handing those to Slack, mail and the rest."""
