"""Tables as people have them: how a file is written, which columns count, and the binary formats."""
