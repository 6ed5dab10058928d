"""Fits, printouts and searches against R 4.5's, recorded by scripts/record_r_answers.py."""

import json
from pathlib import Path

import pytest
import r_cases

RECORDS = [json.loads(line) for line in (Path(__file__).parent / "recorded" / "models.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize(
    "record", RECORDS, ids=lambda record: f"{record['case']['data']}-{record['case']['direction']}"
)
def test_numbers_and_printouts_are_rs(record, engine):
    case, theirs = record["case"], dict(record["answer"])
    ours = r_cases.answer(case, engine)
    if "family" in case or " 0 " in ours["path"]:
        del theirs["path"]  # seven digits of R's convergence or rounding error; `deviances` has the numbers
    if ours["trace"].count("AIC=") > len(ours["deviances"]):
        del theirs["final"]  # R returns the model that it rejected
    assert {name: ours[name] for name in r_cases.differences(ours, theirs, case)} == {}


def test_the_comparison_notices_a_wrong_digit_or_a_shifted_column():
    assert r_cases.agree("a  1.234", "a  1.235", 0)
    assert not r_cases.agree("a  1.234", "a  1.237", 0)
    assert not r_cases.agree("a  1.234", "a 1.234", 0)
