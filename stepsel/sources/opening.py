"""Recognises what kind of data a user passed."""

from collections.abc import Mapping
from typing import Any

from stepsel.design.frame import Frame, is_dask
from stepsel.design.rows import RowOptions
from stepsel.sources.base import Dataset
from stepsel.sources.in_memory import FrameDataset
from stepsel.sources.moments import MomentDataset, Moments


def open_data(data: Any, namespace: Mapping[str, Any], **options: Any) -> Dataset:
    """`options` are `subset`, `weights` and `offset`."""

    if isinstance(data, Moments):
        return MomentDataset(data, **options)
    if is_dask(data):
        from stepsel.sources.partitions import PartitionDataset

        return PartitionDataset.open(data, namespace, **options)
    frame = Frame(data)
    return FrameDataset(frame, RowOptions.read(frame, namespace, **options))
