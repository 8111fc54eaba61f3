"""Errors, threads, numba's options, the allocator, text and sizes. It imports nothing else of tomoloom."""
