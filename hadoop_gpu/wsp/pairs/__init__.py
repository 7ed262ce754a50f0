"""Pairs of any kind on the device: making, hashing, sorting, merging, folding and writing them."""
