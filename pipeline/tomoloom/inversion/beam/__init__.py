"""A polychromatic beam with scatter: its model, and the fit of that to a small copy of a scan."""
