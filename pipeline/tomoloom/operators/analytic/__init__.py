"""Filtered back-projection, for circles and helices. `plan` chooses the way, and `reconstruction` goes it."""
