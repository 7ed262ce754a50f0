"""Streaming scripts as jobs: translating a mapper, running programs, and Streaming's rules for the lines they print."""
