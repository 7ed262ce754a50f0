"""Readers and writers of files, and the parsing and printing of values."""
