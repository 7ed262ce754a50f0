"""The task host for Hadoop Pipes."""
