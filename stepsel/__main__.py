"""`python -m stepsel` runs a teaching example and prints its traces and tables."""

import argparse
import math

from stepsel import StepResult, anova, datasets, lm, step


def show(title: str, result: StepResult) -> None:
    print(f"{title}\n{'=' * len(title)}\n\n{result.trace}\n{result.anova}\n")


def highway() -> None:
    data = datasets.load_highway()
    data["sigs1"] = (data.sigs * data.len + 1) / data.len
    upper = "~ log(len) + shld + log(adt) + log(trks) + lane + slim + lwid + itg + log(sigs1) + acpt + htype"
    smallest = lm("log(rate) ~ log(len)", data)
    backward = step(smallest.update(upper), {"lower": "~ log(len)"}, direction="backward", trace=False)
    show("Forward selection", step(smallest, upper, direction="forward", trace=False))
    show("Backward elimination", backward)
    show("Stepwise selection", step(smallest, upper, trace=False))
    print(anova(smallest, backward))


def sat() -> None:
    data = datasets.load_sat_summary()
    full = lm("sat ~ takers + income + public + expend + years + rank", data)
    show("Backward elimination by AIC", step(full, trace=False))
    show("Stepwise selection from nothing", step(lm("sat ~ 1", data), full.formula, trace=False))
    show("Backward elimination with k = log(n)", step(full, k=math.log(full.nobs), trace=False))


def main() -> None:
    examples = {"highway": highway, "sat": sat}
    parser = argparse.ArgumentParser(prog="python -m stepsel", description="Run a teaching example.")
    parser.add_argument("example", nargs="?", default="highway", choices=examples)
    examples[parser.parse_args().example]()


if __name__ == "__main__":
    main()
