"""Counts a web log's requests by path, with the pattern of `scripts/log_mapper.py`."""

import sys

import duckdb

source, output = sys.argv[1:]
PATTERN = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+|-)'
duckdb.sql(f"""
    COPY (
        SELECT regexp_extract(line, '{PATTERN}', 4) AS path, count(*)
        FROM read_csv('{source}', columns = {{'line': 'VARCHAR'}}, delim = '\x01', quote = '', auto_detect = false)
        GROUP BY path HAVING path <> ''
    ) TO '{output}' (DELIMITER '\t', HEADER false)
""")
