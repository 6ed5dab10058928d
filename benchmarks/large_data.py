"""A search of Parquet files on a local Dask cluster, beside reading and summing them: time and each worker's memory.

uv run python benchmarks/large_data.py [--millions 20]
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

import dask.dataframe as dd  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from distributed import Client, LocalCluster  # noqa: E402

from stepsel import lm, step  # noqa: E402

ROWS_PER_FILE = 250_000


def write(folder, number):
    columns = np.random.default_rng(number).standard_normal((30, ROWS_PER_FILE))
    columns[0] += columns[1:6].sum(axis=0)
    frame = pd.DataFrame(columns.T, columns=["y", *(f"x{j}" for j in range(1, 30))])
    frame.to_parquet(Path(folder, f"{number:04}.parquet"), use_dictionary=False)


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure(files):
    search = seconds(lambda: step(lm("y ~ .", dd.read_parquet(files)), trace=False).params)
    return search, seconds(lambda: dd.read_parquet(files).sum().compute())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=20)
    count = parser.parse_args().millions * 1_000_000 // ROWS_PER_FILE
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, LocalCluster(**options) as cluster, Client(cluster) as client:
        client.gather([client.submit(write, folder, number) for number in range(count)])
        files = sorted(map(str, Path(folder).iterdir()))
        measure(files[:4])
        print("| Rows | Search | Read and sum | Ratio | Largest worker |\n|--:|--:|--:|--:|--:|")
        for part in (count // 4, count // 2, count):
            search, summing = np.median([measure(files[:part]) for _ in range(3)], axis=0)
            peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()) / 1024
            print(
                f"| {part * ROWS_PER_FILE:,} | {search:.1f} s | {summing:.1f} s | {search / summing:.2f} | "
                f"{peak:.0f} MB |"
            )
