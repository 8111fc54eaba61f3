"""Joins several scans of one part into one: finds how they overlap, and blends them."""
