"""K-means from files to labels: the passes over the data, the search between them, and what is written."""
