import os
from pathlib import Path

import pytest
from hypothesis import settings

import stepsel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def highway():
    data = stepsel.datasets.load_highway()
    return data.assign(sigs1=(data.sigs * data.len + 1) / data.len)


@pytest.fixture
def sat():
    import pooch

    if not Path(os.environ.get("STEPSEL_DATA") or pooch.os_cache("stepsel"), "case1201.rda").exists():
        pytest.skip("there is no copy of the SAT data; run stepsel.datasets.load_sat() once")
    return stepsel.datasets.load_sat()
