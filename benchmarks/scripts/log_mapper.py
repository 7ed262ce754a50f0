import re
import sys

REQUEST = re.compile(r'(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+|-)')

for line in sys.stdin:
    if match := REQUEST.match(line):
        print(f"{match.group(4)}\t1")
    else:
        sys.stderr.write("reporter:counter:Log,bad lines,1\n")
