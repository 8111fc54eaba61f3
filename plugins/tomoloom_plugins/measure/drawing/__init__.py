"""The last phases of `measure`, which give the values that a drawing's limits on porosity speak of."""
