"""Whole-split passing: batches, records, parsing, mapping and combining. It knows no Hadoop protocol."""
