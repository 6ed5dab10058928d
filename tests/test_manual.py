"""The examples in the README and docs/ run as doctests; this covers the generated page."""

import runpy
from pathlib import Path

import stepsel

SCRIPT = runpy.run_path(str(Path(__file__).parent.parent / "scripts" / "write_api.py"))


def test_the_api_reference_is_up_to_date():
    assert SCRIPT["PAGE"].read_text(encoding="utf-8") == SCRIPT["page"](), "run scripts/write_api.py"


def test_the_api_reference_has_every_public_name():
    assert [name for name in stepsel.__all__ if f"### {name}" not in SCRIPT["page"]()] == []
