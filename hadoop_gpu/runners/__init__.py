"""Runs jobs: in this process, or by submitting them to Hadoop."""
