"""Stacks of TIFF images."""
