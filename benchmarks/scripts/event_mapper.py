import json
import re
import sys
from datetime import datetime

REQUEST = re.compile(r"(\w+) (\S+) (\d{3}) (\d+)")

for line in sys.stdin:
    event = json.loads(line)
    if match := REQUEST.match(event["request"]):
        time = datetime.strptime(event["time"], "%Y-%m-%d %H:%M:%S")
        print(f"{event['user'].lower()} {time:%Y-%m} {match.group(2)}\t{int(match.group(4))}")
