"""A package beside a job file, which must travel with it."""
