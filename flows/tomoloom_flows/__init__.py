"""The command line, and experiments as Prefect flows."""
