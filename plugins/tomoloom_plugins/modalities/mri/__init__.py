"""Cartesian MRI with several coils."""
