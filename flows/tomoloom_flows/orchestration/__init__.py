"""The parts of the Prefect flow: its work, its tasks, what it shows in the UI, and its server."""
