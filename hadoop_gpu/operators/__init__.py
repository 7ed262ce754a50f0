"""The steps of a plan. Each takes and gives batches, and names its own kernels."""
