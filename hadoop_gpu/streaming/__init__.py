"""The task host for Hadoop Streaming, and for shell pipelines."""
