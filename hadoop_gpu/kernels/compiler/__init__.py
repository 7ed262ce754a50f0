"""The only modules that import Numba. A task with a warm cache never loads them."""
