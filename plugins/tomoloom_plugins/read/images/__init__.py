"""Stacks of image files: TIFF, PNG and BMP."""
