"""Decodes Parquet's pages on the device.

The kernels are strict: they take only what pyarrow would read in the same way. On anything else they set a flag, and
pyarrow reads those rows. So pyarrow words every error, and decides what a damaged page is.
"""
