"""numba only: arrays in, arrays out. Every kernel is serial and releases the GIL."""
