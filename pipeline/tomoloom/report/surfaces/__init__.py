"""Maps that are drawn on the surface of a part's nominal."""
