"""The boundary of the labels, as triangles or as outlines in each slice.

Voids connect through faces alone, as in `measure`, so the material also connects across corners.
"""
