"""Predicts a job's time from a short calibration, and searches that model for its best settings."""
