"""The jobs that come with the toolkit. They use its public API alone."""
