"""pyarrow and scikit-learn at their quickest, in float32: `sklearn_kmeans.py INPUT CENTERS ITERATIONS`."""

import sys

import numpy as np
import pyarrow
from pyarrow import csv
from sklearn.cluster import KMeans

if __name__ == "__main__":
    start = np.loadtxt(sys.argv[2], np.float32, delimiter=",")
    types = {f"f{column}": pyarrow.float32() for column in range(start.shape[1])}
    table = csv.read_csv(
        sys.argv[1],
        csv.ReadOptions(autogenerate_column_names=True, block_size=8 << 20),
        convert_options=csv.ConvertOptions(column_types=types),
    )
    points = np.concatenate([batch.to_tensor().to_numpy() for batch in table.to_batches()])
    model = KMeans(len(start), init=start, n_init=1, max_iter=int(sys.argv[3]), tol=0, copy_x=False).fit(
        points
    )
    print(model.n_iter_)
    np.savetxt(sys.stdout, model.cluster_centers_, delimiter=",")
