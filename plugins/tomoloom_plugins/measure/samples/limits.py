"""The limits of the balls' kernels. Importing them loads no numba."""

MOST_RADIUS = 180  # twice its square still fits in 16 bits
FAR = 254  # steps, which stands for any more
