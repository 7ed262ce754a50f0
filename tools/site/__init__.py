"""A secured Hadoop site of several machines, made of real daemons in Linux namespaces. It needs root."""
