"""Jobs that emit named fields, lowered onto the one key and the plain aggregates that grouping knows."""
