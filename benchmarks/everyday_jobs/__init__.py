"""Ordinary jobs, as a user would write them."""
