"""Starts and admits workers, and gives them tasks."""
