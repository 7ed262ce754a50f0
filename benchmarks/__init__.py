"""Speed against peers, with every result checked: `python -m benchmarks --help`."""
