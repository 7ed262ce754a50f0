"""DuckDB on all cores: `duckdb_wordcount.py INPUT OUTPUT`."""

import sys

import duckdb

if __name__ == "__main__":
    duckdb.execute("SET preserve_insertion_order = false")
    lines = duckdb.read_csv(
        sys.argv[1], columns={"line": "VARCHAR"}, header=False, sep="\t", quotechar="", auto_detect=False
    )
    words = lines.select("unnest(string_split(line, ' ')) AS word")
    words.aggregate("word, count(*)").write_csv(sys.argv[2], sep="\t", header=False)
