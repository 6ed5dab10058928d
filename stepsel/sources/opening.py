"""Recognises what kind of data a user passed."""

from typing import Any

import pandas as pd

from stepsel.design.frame import Frame, is_dask
from stepsel.design.rows import RowOptions
from stepsel.design.variables import Namespace
from stepsel.sources.base import Dataset
from stepsel.sources.in_memory import FrameDataset


def open_data(data: Any, namespace: Namespace, **options: Any) -> Dataset:
    """`options` are `subset`, `weights`, `offset` and `cluster`. The other sources load on first use."""
    if is_dask(data):
        from stepsel.sources.partitions import PartitionDataset

        return PartitionDataset.open(data, namespace, **options)
    if not isinstance(data, pd.DataFrame):
        from stepsel.sources.moments import MomentDataset, Moments

        if isinstance(data, Moments):
            return MomentDataset(data, **options)
    frame = Frame.of(data)
    return FrameDataset(frame, RowOptions.read(frame, namespace, **options))
