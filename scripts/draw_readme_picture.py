"""Draws docs/highway.png."""

from pathlib import Path

import matplotlib.pyplot as plt

from stepsel import best_subsets, datasets, lm, step

highway = datasets.load_highway().eval("sigs1 = (sigs * len + 1) / len")
terms = "log(len) + shld + log(adt) + log(trks) + lane + slim + lwid + itg + log(sigs1) + acpt + htype"
full = lm(f"log(rate) ~ {terms}", highway)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
step(full, trace=False).plot(left)
best_subsets(full).plot_inclusion(right, criterion="aic")
figure.savefig(Path(__file__).parent.parent / "docs" / "highway.png", dpi=90)
