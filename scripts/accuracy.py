"""Prints the accuracy table of the manual, and records R's digits for the tests. Needs Rscript on PATH."""

import json
import subprocess
import tempfile
from pathlib import Path

from ask_r import TESTS
from exact_problems import digits, exact_fit, problems

from stepsel import lm

FIT = 'm <- lm(y ~ ., read.csv(commandArgs(TRUE)[1])); cat(sprintf("%a", c(coef(m), deviance(m))))'


def fit_in_r(frame):
    """Hexadecimal both ways, so that no digit is lost in transit."""
    with tempfile.TemporaryDirectory() as folder:
        frame.map(float.hex).to_csv(file := Path(folder, "frame.csv"), index=False)
        words = subprocess.check_output(["Rscript", "-e", FIT, file], text=True).split()
    return [None if word == "NA" else float.fromhex(word) for word in words]


recorded = {}
print("| Problem | Coefficients: stepsel | R | RSS: stepsel | R |\n|---|--:|--:|--:|--:|")
for name, frame in problems().items():
    (params, rss), model, theirs = exact_fit(frame), lm("y ~ .", frame), fit_in_r(frame)
    recorded[name] = [round(digits(theirs[:-1], params), 1), round(digits(theirs[-1:], [rss]), 1)]
    ours = [digits(model.params, params), digits([model.deviance], [rss])]
    print(f"| {name} | {ours[0]:.1f} | {recorded[name][0]} | {ours[1]:.1f} | {recorded[name][1]} |")
(TESTS / "recorded" / "digits.json").write_text(json.dumps(recorded, indent=1) + "\n")
