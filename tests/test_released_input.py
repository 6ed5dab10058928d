"""Input that has a plain meaning gives its answer, and input that has two is refused."""

import json

import numpy as np
import pandas as pd
import pytest

from stepsel import DataError, FormulaError, datasets, lm, load
from stepsel.saving.files import checksum


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=["y", "x", "z"])
    return table.assign(g=rng.choice(list("abc"), 40), key=rng.permutation(40))


def running(x, group):
    return x.groupby(group).expanding().mean()


@pytest.mark.parametrize("call", ["running(x, g)", "x.groupby(g).expanding().mean()"])
@pytest.mark.parametrize(
    "around", ["I({})", "I(z * {})", "I(-{})", "exp({})", "np.exp({})", "scale({})", "pmax(z, {})"]
)
def test_rows_in_another_order_are_refused_wherever_they_are_read_and_the_advice_works(data, call, around):
    with pytest.raises(FormulaError, match="another order"):
        lm(f"y ~ {around.format(call)}", data)
    plain = running(data["x"], data["g"]).droplevel(0)
    for advice, column in [(".sort_index(level=-1)", plain), (".to_numpy()", plain.to_numpy())]:
        expected = lm(f"y ~ {around.format('plain')}", data.assign(plain=column))
        np.testing.assert_allclose(lm(f"y ~ {around.format(call + advice)}", data).params, expected.params)


@pytest.mark.parametrize("term", ["I(scores[key])", "score(key)", "I(1 * scores.loc[key])"])
def test_values_looked_up_by_a_key_are_in_the_rows_order(data, term):
    scores = pd.Series(np.random.default_rng(1).normal(size=40))

    def score(key):
        return scores[key.astype(int)]

    expected = lm("y ~ plain", data.assign(plain=data["key"].map(scores)))
    np.testing.assert_allclose(lm(f"y ~ {term}", data).params, expected.params)


def test_a_frame_made_of_an_array_goes_by_position_where_labels_cannot_be_meant(data):
    kept = data[data["g"] != "a"]
    columns = pd.DataFrame(kept[["x", "z"]].to_numpy())
    np.testing.assert_allclose(lm("y ~ columns", kept).params, lm("y ~ x + z", kept).params)
    weighted = lm("y ~ x", kept, weights=np.exp(columns[[1]]))
    np.testing.assert_allclose(weighted.params, lm("y ~ x", kept, weights="exp(z)").params)


def test_a_frame_made_of_an_array_is_ambiguous_beside_sorted_data(data):
    ordered = data.sort_values("key")
    columns = pd.DataFrame(ordered[["x", "z"]].to_numpy())
    with pytest.raises(DataError, match="could be meant either way"):
        lm("y ~ columns", ordered)
    for columns in (columns.set_axis(ordered.index), data[["x", "z"]].loc[ordered.index]):  # noqa: B007, B020
        np.testing.assert_allclose(lm("y ~ columns", ordered).params, lm("y ~ x + z", data).params)


def test_a_formulas_columns_do_not_carry_the_name_of_the_index(data):
    found = lm("y ~ I(x.reset_index()['x'])", data.rename_axis("x"))
    np.testing.assert_allclose(found.params, lm("y ~ x", data).params)


def test_one_number_in_an_array_is_no_column_of_weights(data):
    with pytest.raises(DataError, match="weights must be an expression, an array or a Series"):
        lm("y ~ x", data, weights=np.array(2.0))


def test_an_effect_takes_a_column_that_is_named_by_a_number(data):
    model = lm("`0` ~ .", pd.DataFrame(data[["y", "x", "z"]].to_numpy()))
    np.testing.assert_allclose(model.effect(1), lm("y ~ x + z", data).effect("x"))


@pytest.mark.parametrize("make", [datasets.make_noise, datasets.make_cohort])
def test_simulated_data_take_numpys_seeds(make):
    for seed in (np.random.default_rng(1), np.random.SeedSequence(1), [1]):
        pd.testing.assert_frame_equal(make(5, seed=seed), make(5, seed=1))


def test_a_saved_model_predicts_though_its_contrast_would_now_be_refused(data, tmp_path):
    """0.2.0 ignored the `base`, and saved the model."""
    model = lm("y ~ C(g, Sum)", data)
    model.save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text().replace("C(g, Sum)", "C(g, Sum, base=2)"))
    path.write_text(json.dumps(saved | {"sha256": checksum(saved["model"])}))
    np.testing.assert_allclose(load(path).predict(data), model.fittedvalues)
    with pytest.raises(DataError, match="bare name"):
        lm(load(path).formula, data).params  # noqa: B018
