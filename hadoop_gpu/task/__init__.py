"""What a Hadoop task does whichever protocol it speaks: find its job, get its input, map or reduce."""
