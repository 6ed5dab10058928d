"""Runs cases through `answers.R`. Rscript must be on PATH, with jsonlite; see docs/benchmarks.md."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parent.parent / "tests"
sys.path.insert(0, str(TESTS))

import r_cases  # noqa: E402


def ask_r(cases, **options):
    with tempfile.TemporaryDirectory() as folder:
        described = []
        for number, case in enumerate(cases):
            data, file = r_cases.frame(case["data"]), Path(folder, f"{number}.csv")
            data.to_csv(file, index=False)
            factors = {
                name: {"levels": column.cat.categories.tolist(), "ordered": column.cat.ordered}
                for name, column in data.select_dtypes("category").items()
            }
            described.append(case | options | {"file": str(file), "factors": factors})
        asked, answered = Path(folder, "cases.json"), Path(folder, "answers.json")
        asked.write_text(json.dumps(described))
        subprocess.run(["Rscript", Path(__file__).with_name("answers.R"), asked, answered], check=True)
        return json.loads(answered.read_text())
