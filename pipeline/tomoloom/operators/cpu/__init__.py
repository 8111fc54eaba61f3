"""Vectorized numba kernels. They are serial and release the GIL; `base.threads` spreads them over the cores.

Two habits recur. Casting an index to `uint64` spares numba's check for a negative one. And `load` and `store` take
an offset from an array's first value, so the kernels work out flat offsets themselves.
"""
