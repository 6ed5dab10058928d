"""Draws random frames, formulas and scopes, runs them in R and in stepsel, and accounts for every difference.

uv run python scripts/differential.py --cases 2000
"""

import argparse
import difflib
import sys
import warnings
from collections import Counter

from ask_r import ask_r, r_cases

import stepsel

SEARCH = {"trace", "path", "moves", "final"}


def explain(case, ours, theirs, differing):
    """Name the documented departure behind a difference, if there is one."""
    model = r_cases.fit(case, r_cases.frame(case["data"]))
    result = stepsel.step(model, {"lower": case["lower"], "upper": case["upper"]}, trace=False, steps=0)
    alone = stepsel.step(model, trace=False, steps=0)
    if "drop1" in differing and alone.space.has_fixed_coding(alone.space.scope.start):
        return None
    if set(differing) - SEARCH - {"drop1"}:
        return None
    if not SEARCH & set(differing):
        return "drop1: R deletes columns without recoding"
    if "family" in case or r_cases.differences(ours, theirs["refitted"], case):
        return None
    if not result.space.has_fixed_coding(result.space.scope.start):
        return "step: R's tables do not recode; R agrees when it refits each candidate"
    if has_tie(case, model):
        return "step: rounding decides an exact tie in R; R agrees when ties go to the first row"
    return None


def has_tie(case, model):
    options = {key: case[key] for key in ("direction", "k")}
    tables = stepsel.step(model, {"lower": case["lower"], "upper": case["upper"]}, trace=False, **options).tables
    return any((table["AIC"].diff().abs() < 1e-9 * table["AIC"].abs()).any() for table in tables)


def show(case, ours, theirs, differing):
    print(f"\n{case}\n  differs in {differing}")
    name = differing[0]
    lines = (str(side[name]).strip().splitlines() for side in (theirs, ours))
    print("\n".join(list(difflib.unified_diff(*lines, "R", "stepsel", lineterm="", n=1))[2:16]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--glm", action="store_true", help="draw GLMs instead of linear models")
    args = parser.parse_args()
    warnings.simplefilter("ignore", stepsel.StepselWarning)
    families = [family for family in r_cases.RESPONSES if (family is not None) == args.glm]
    cases = [r_cases.random_case(args.first_seed + number, families) for number in range(args.cases)]
    outcomes = Counter()
    for case, theirs in zip(cases, ask_r(cases, refit=not args.glm)):
        ours = r_cases.answer(case)
        differing = r_cases.differences(ours, theirs, case)
        outcome = explain(case, ours, theirs, differing) if differing else "agrees in every number and printout"
        outcomes[outcome or "UNEXPLAINED"] += 1
        if outcome is None:
            show(case, ours, theirs, differing)
    print("\n".join(f"{count:6} {outcome}" for outcome, count in outcomes.most_common()))
    return bool(outcomes["UNEXPLAINED"])


if __name__ == "__main__":
    sys.exit(main())
