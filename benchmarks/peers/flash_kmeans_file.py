"""File to centres with pyarrow and flash-kmeans, in float32: `POINTS START ITERATIONS OUTPUT.npy`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from pyarrow import csv

source, start, iterations, output = sys.argv[1:]


def read(path: str) -> pa.Table:
    with open(path) as file:
        names = [str(number) for number in range(file.readline().count(",") + 1)]
    options = csv.ReadOptions(column_names=names, block_size=max(len(names) << 14, 4 << 20))
    return csv.read_csv(
        path, options, convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float32()))
    )


# The file is read while PyTorch is imported.
tables = ThreadPoolExecutor(1).map(read, (source, start))

import numpy as np  # noqa: E402
import torch  # noqa: E402
from flash_kmeans import batch_kmeans_Euclid  # noqa: E402


def on_gpu(table: pa.Table) -> torch.Tensor:
    with ThreadPoolExecutor() as pool:
        parts = pool.map(lambda batch: batch.to_tensor(row_major=True).to_numpy(), table.to_batches())
        return torch.cat([torch.from_numpy(part).cuda() for part in parts])[None]


points, centres = map(on_gpu, tables)
found = batch_kmeans_Euclid(points, centres.shape[1], int(iterations), init_centroids=centres)[1]
np.save(output, found[0].cpu().numpy())
