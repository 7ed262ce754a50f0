"""Writes half a million points around 12 centres: `make_points.py FILE`."""

import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    path, random = Path(sys.argv[1]), np.random.default_rng(0)
    points = random.uniform(-10, 10, (12, 4))[random.integers(12, size=500_000)] + random.normal(
        0, 2, (500_000, 4)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, points, "%.4f", ",", header="a,b,c,d", comments="")
    print(f"Wrote {len(points):,} points to {path}")
