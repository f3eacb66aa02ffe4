"""A real trainer, a real MLflow server and the installed daemon, together."""
