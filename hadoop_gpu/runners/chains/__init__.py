"""Plans a chain of maps, joins and sorts as stages, and runs them."""
