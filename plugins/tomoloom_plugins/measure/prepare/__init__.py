"""What `measure` finds out before it looks for defects: the materials, the part's layout, its level and its noise."""
