"""The programs that the toolkit is measured against."""
