"""Finds the scans in a watched folder, and tells when they have arrived and what they may be called."""
