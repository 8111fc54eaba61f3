"""What `measure` does once `align` has placed the part as designed."""
