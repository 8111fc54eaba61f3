"""Stages, experiments, the store and block execution."""
