"""Records R's answers for the tests, which then need no R: uv run python scripts/record_r_answers.py"""

import json
import subprocess
import tempfile
from pathlib import Path

from ask_r import TESTS, ask_r, r_cases
from designs import redundant

import stepsel

HIGHWAY = "log(len) + shld + log(adt) + log(trks) + lane + slim + lwid + itg + log(sigs1) + acpt + htype"
GLMS = [family for family in r_cases.RESPONSES if family]


def keeps_its_coding(case):
    """Elsewhere R's tables do not show what a refit gives; other tests cover that."""
    model = r_cases.fit(case, r_cases.frame(case["data"]))
    space = stepsel.step(model, case["upper"], steps=0, trace=False).space
    return space.has_fixed_coding(space.scope.start) and not ("offset" in case["formula"] and case["test"] == "Rao")


def main():
    common = {"data": "highway", "upper": f"~ {HIGHWAY}", "lower": "~ log(len)", "k": 2, "test": "none"}
    cases = [
        common | {"formula": "log(rate) ~ log(len)", "direction": "forward"},
        common | {"formula": "log(rate) ~ log(len)", "direction": "both", "test": "F"},
        common | {"formula": f"log(rate) ~ {HIGHWAY}", "direction": "backward"},
    ]
    drawn = [r_cases.random_case(seed) for seed in range(45)] + [r_cases.random_case(s, GLMS) for s in range(100, 130)]
    cases += filter(keeps_its_coding, drawn)
    lines = (json.dumps({"case": case, "answer": answer}) for case, answer in zip(cases, ask_r(cases)))
    (TESTS / "recorded" / "models.jsonl").write_text("\n".join(lines) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        redundant().to_csv(frame := Path(folder, "frame.csv"), index=False)
        script = Path(__file__).with_name("other_answers.R")
        subprocess.run(["Rscript", script, frame, TESTS / "recorded" / "other.json"], check=True)


if __name__ == "__main__":
    main()
