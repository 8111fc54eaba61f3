"""Iterative solvers for any operator and any prior, on arrays of any library that follows the array API."""
