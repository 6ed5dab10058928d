import functools
import hashlib
import http.server
import threading

import pandas as pd
import pytest
import rdata

from stepsel import DataError, datasets


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A loopback server with a made-up file of the publisher's shape."""
    served = tmp_path / "served"
    served.mkdir()
    numbers = dict.fromkeys(["SAT", "Takers", "Income", "Years", "Public", "Expend", "Rank"], (1.0, 2.0))
    rdata.write_rda(
        served / "case1201.rda", {"case1201": pd.DataFrame({"State": pd.Categorical(["A", "B"]), **numbers})}
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(datasets, "_SAT_URL", f"http://127.0.0.1:{server.server_port}/case1201.rda")
        monkeypatch.setattr(datasets, "_SAT_SHA256", hashlib.sha256((served / "case1201.rda").read_bytes()).hexdigest())
        monkeypatch.setenv("STEPSEL_DATA", str(tmp_path / "cache"))
        yield served / "case1201.rda"
        server.shutdown()


def test_the_sat_file_is_downloaded_once(publisher):
    first = datasets.load_sat()
    publisher.unlink()
    assert datasets.load_sat().equals(first)
    assert list(first) == ["state", "sat", "takers", "income", "years", "public", "expend", "rank"]


@pytest.mark.parametrize("spoil", [lambda file: file.unlink(), lambda file: file.write_bytes(b"other")])
def test_without_an_intact_copy_the_error_says_where_to_get_one_and_where_to_put_it(publisher, tmp_path, spoil):
    spoil(publisher)
    with pytest.raises(DataError) as caught:
        datasets.load_sat()
    assert datasets._SAT_URL in str(caught.value) and str(tmp_path / "cache" / "case1201.rda") in str(caught.value)
    assert not (tmp_path / "cache" / "case1201.rda").exists()


def test_the_two_highway_editions_hold_the_same_figures():
    fourth, third = datasets.load_highway(), datasets.load_highway(edition=3)
    assert third.drop(columns="Hwy").rename(columns=str.lower).equals(fourth.drop(columns="htype"))
    assert dict(zip(third.Hwy, fourth.htype)) == {0: "mc", 1: "fai", 2: "pa", 3: "ma"}
