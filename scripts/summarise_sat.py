"""Writes the bundled summary of the SAT data, whose rows may not be redistributed here."""

from pathlib import Path

import pandas as pd

from stepsel import datasets

states = datasets.load_sat().query("state != 'Alaska'").drop(columns="state")
summary = pd.concat([states.mean().rename("mean"), states.std().rename("sd"), states.corr()], axis=1)
summary.to_csv(Path(__file__).parent.parent / "datasets" / "sat_summary.csv", index_label="variable")
