"""Loop code, written once and compiled by Numba for the CPU and for CUDA. Arrays in, arrays out."""
