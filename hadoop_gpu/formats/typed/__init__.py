"""Tables of named, typed columns: how their types are found, and how they are read and written."""
