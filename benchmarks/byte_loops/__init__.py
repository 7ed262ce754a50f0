"""The shipped jobs on text, written with loops over bytes in place of the methods of text."""
