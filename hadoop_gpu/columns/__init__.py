"""Typed columns: on a device as batches, and off it as blocks."""
