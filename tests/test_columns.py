"""How columns are read: the order of levels, dates and durations, and tables that are not pandas'."""

import datetime
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from designs import simple

from stepsel import DataError, StepselWarning, lm
from stepsel.design.columns import sorted_levels
from stepsel.design.frame import Frame

LABELS = ["yes", "Maybe", "no"]


@pytest.fixture
def data():
    return simple().assign(days=np.arange(80.0) * 7 % 300, label=np.resize(LABELS, 80))


def test_text_is_sorted_as_by_r_in_an_english_locale():
    from_r = "_x|-1|(a|[a|+1|<18|>64|$5|10|18-64|9|a|A|a b|a.c|ab|b|B|e|é|f|no|Yes|Z 1|Z_1|Z-1|Z1".split("|")  # noqa: SIM905
    assert sorted_levels(sorted(from_r)) == from_r


@pytest.mark.parametrize(
    ("convert", "levels"),
    [
        (lambda d: pl.DataFrame(d).cast({"label": pl.Categorical}), "Maybe no yes"),
        (lambda d: pl.DataFrame(d).cast({"label": pl.Enum(LABELS)}), "yes Maybe no"),
        (lambda d: pa.table(d | {"label": pa.array(d["label"]).dictionary_encode()}), "Maybe no yes"),
        (
            lambda d: pd.DataFrame(d).astype({"label": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))}),
            "Maybe no yes",
        ),
        (lambda d: pa.table(pd.DataFrame(d).astype({"label": pd.CategoricalDtype(LABELS)})), "yes Maybe no"),
    ],
    ids=["polars categorical", "polars enum", "arrow dictionary", "arrow in pandas", "pandas in arrow"],
)
def test_only_an_order_that_someone_chose_is_kept(data, convert, levels):
    names = lm("y ~ label", convert(data[["y", "label"]].to_dict("list"))).params.index[1:]
    assert names.tolist() == [f"label[T.{level}]" for level in levels.split()[1:]]


def test_a_number_and_its_text_are_one_level(data):
    mixed = data.assign(label=pd.Series([1, "a", "1", "b"] * 20, dtype=object))
    assert lm("y ~ C(label)", mixed).rank == 3


@pytest.mark.parametrize("labels", [["0", "1", "2", "3+"], ["<18", "18-64", ">64"], ["1,5", "2,5"], [" 12", " 3"]])
def test_a_few_labels_that_look_like_numbers_are_a_factor_with_a_warning(data, labels):
    with pytest.warns(StepselWarning, match="label holds numbers as text"):
        assert lm("y ~ label", data.assign(label=np.resize(labels, 80))).rank == len(labels)


def test_many_such_labels_are_refused(data):
    with pytest.raises(DataError, match=r"label looks numeric.*'12\+'"):
        lm("y ~ label", data.assign(label=np.resize([*map(str, range(12)), "12+"], 80)))


def dates(days):
    return pd.Timestamp(0) + pd.to_timedelta(days, "D")


TIMES = {
    "nanoseconds": lambda days: dates(days).astype("datetime64[ns]"),
    "seconds": lambda days: dates(days).astype("datetime64[s]"),
    "zoned": lambda days: dates(days).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "objects": lambda days: dates(days).dt.date,
    "arrow dates": lambda days: dates(days).dt.date.astype(pd.ArrowDtype(pa.date32())),
    "arrow times": lambda days: dates(days).astype(pd.ArrowDtype(pa.timestamp("ms"))),
    "durations": lambda days: pd.to_timedelta(days, "D").astype("timedelta64[ms]"),
    "duration objects": lambda days: pd.to_timedelta(days, "D").astype(object),
}


@pytest.mark.parametrize("convert", TIMES.values(), ids=TIMES)
def test_times_are_days_inside_every_transform_and_nat_is_missing(data, convert):
    data.loc[5, "days"] = np.nan
    timed = data.assign(days=convert(data.days))
    for term in (
        "days",
        "scale(days) + I(days^2)",
        "center(days) + log(days + 1) + np.sqrt(days)",
        "poly(days, 2) + pmax(days, 100) + I(days > 50)",
        "ns(days, 2) + cut(days, 3)",
        "bs(days)",
        "rcs(days, 3) + ifelse(x1 > 0, days, as.numeric(days) / 2)",
        "cr(days, df=3, constraints='center') + I((days - mean(days))^4)",
    ):
        model, expected = lm(f"y ~ {term}", timed), lm(f"y ~ {term}", data)
        assert model.nobs == 79
        np.testing.assert_allclose(model.params, expected.params, rtol=1e-7, err_msg=term)
        new = data[:8].assign(days=lambda data: dates(data.days).astype("datetime64[ms]"))
        np.testing.assert_allclose(model.predict(new), expected.predict(data[:8]), err_msg=term)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_beyond_the_range_of_nanoseconds_are_days_too(table):
    until = [datetime.date(1, 1, 1), datetime.date(2020, 1, 1), None, datetime.date(9999, 12, 31)]
    since = np.full(4, np.datetime64("1970-01-02", "ns"))
    data = table({"y": [-719162.0, 18262.0, 0.0, 2932896.0], "until": until, "since": since})
    np.testing.assert_allclose(lm("y ~ until", data).params, [0, 1], atol=1e-6)
    np.testing.assert_allclose(lm("y ~ I(until - since)", data).params, [1, 1], atol=1e-6)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_column_is_no_candidate(table):
    columns = {"late": [None, 1.0], "nulls": [None, None], "nans": [np.nan, np.nan], "zero": [0.0, 0.0]}
    with pytest.warns(StepselWarning, match="'nulls', 'nans'"):
        assert Frame.of(table(columns)).candidates == ["late", "zero"]


def test_an_unused_column_is_never_converted(data):
    columns = data[["y", "x1"]].to_dict("list")
    expected = lm("y ~ x1", data).params
    odd = pl.DataFrame(columns | {"tags": [["a"]] * 80, "id": pl.Series(range(80), dtype=pl.Int128)})
    pd.testing.assert_series_equal(lm("y ~ x1", odd).params, expected)
    union = pa.UnionArray.from_sparse(pa.array([0] * 80, pa.int8()), [pa.array(range(80))])  # pandas has no such type
    assert Frame.of(pa.table(columns | {"odd": union})).read(["x1"])[0].tolist() == columns["x1"]


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 85), pd.Index(np.arange(80)[::-1] ** 2, name="id")])
def test_an_arrow_table_from_pandas_keeps_its_index(data, index):
    data = data[["y", "x1", "g"]].set_axis(index)
    pd.testing.assert_series_equal(lm("y ~ .", pa.table(data)).resid, lm("y ~ .", data).resid)


@pytest.mark.parametrize("option", ["weights", "offset", "subset"])
def test_a_frame_of_one_column_aligns_by_index(data, option):
    column = data["x2"] > 0 if option == "subset" else data["days"] + 1
    shuffled = column.to_frame().sample(frac=1, random_state=0)
    np.testing.assert_allclose(*(lm("y ~ x1", data, **{option: given}).params for given in (shuffled, column.values)))


def test_masked_entries_are_missing(data):
    masked = np.ma.masked_array(data["days"] + 1, np.arange(80) < 5)
    rest = data.iloc[5:].assign(plain=data["days"] + 1)
    np.testing.assert_allclose(lm("y ~ x1", data, weights=masked).params, lm("y ~ x1", rest, weights="plain").params)
    for formula in ("y ~ {}", "y ~ I(x1 * {})"):
        np.testing.assert_allclose(lm(formula.format("masked"), data).params, lm(formula.format("plain"), rest).params)


@pytest.mark.parametrize("values", [(Decimal("1.5"), 0, 2.5, None), (1.5, 0, 2.5, pd.NaT), (True, 0, 2.5, None)])
def test_numbers_of_mixed_types_are_numbers(data, values):
    plain = np.resize([*map(float, values[:3]), np.nan], 80)
    mixed = pd.Series(values * 20, dtype=object)
    np.testing.assert_allclose(*(lm("y ~ v", data.assign(v=column)).params for column in (mixed, plain)))


@pytest.mark.parametrize("option", ["weights", "subset", "cluster"])
def test_a_ragged_list_is_refused(data, option):
    with pytest.raises(DataError, match=f"{option} must give one number or label for each row"):
        lm("y ~ x1", data, **{option: [[1], [1, 2]]})


@pytest.mark.parametrize(
    ("option", "text"),
    [("cluster", "~firm"), ("cluster", "firm + year"), ("cluster", "firm^year"), ("weights", "~firm")],
)
def test_an_option_written_as_an_r_formula_is_not_taken_for_arithmetic(data, option, text):
    panel = data.assign(firm=np.arange(80) // 8, year=np.arange(80) % 8)
    with pytest.raises(DataError, match=f"{option} .* got '{re.escape(text)}'"):
        lm("y ~ x1", panel, **{option: text})


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_long_integers_with_gaps_stay_distinct(data, table):
    firm = [None, *(2**60 + row % 10 for row in range(79))]
    columns = {"y": data["y"].tolist(), "firm": firm}
    expected = pd.DataFrame(columns | {"firm": pd.array(firm, "Int64")})
    pd.testing.assert_series_equal(lm("y ~ C(firm)", table(columns)).params, lm("y ~ C(firm)", expected).params)
    np.testing.assert_allclose(*(lm("y ~ 1", one, cluster="firm").bse for one in (table(columns), expected)))
