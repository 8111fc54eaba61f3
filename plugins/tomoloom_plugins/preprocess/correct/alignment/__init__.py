"""Finds how the axis stands and how the part moved, by matching the views to their reprojections."""
