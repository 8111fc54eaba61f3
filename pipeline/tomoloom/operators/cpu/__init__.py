"""Vectorized numba kernels. They are serial and release the GIL; `threads` spreads them over the cores."""
