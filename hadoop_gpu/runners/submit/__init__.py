"""Submits jobs to Hadoop, through Streaming or Pipes."""
