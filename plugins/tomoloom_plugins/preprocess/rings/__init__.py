"""Finds the stripes that uneven pixels leave in a sinogram, and tells them from an object that does not move."""
