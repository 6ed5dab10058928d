import datetime
import json
import pickle

import dask.dataframe as dd
import dateutil.tz
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from saved_cases import CASES, CURVES, INTERVALS, SAMPLES, cox, frame, model, new_rows

import stepsel as s
from stepsel.saving.files import checksum


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(fitted, path, **options):
    fitted.save(path)
    return s.load(path, **options)


def assert_same(found, expected):
    assert_frames = pd.testing.assert_frame_equal if found.ndim == 2 else pd.testing.assert_series_equal
    assert_frames(found, expected, rtol=1e-10)


def edit(path, change):
    """As someone would who knows the format, and so mends the checksum."""
    envelope = json.loads(path.read_text())
    change(envelope["model"])
    path.write_text(json.dumps(envelope | {"sha256": checksum(envelope["model"])}))


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_predicts_and_prints_as_the_fit(name, path):
    fitted, options = model(name), CASES[name][1]
    loaded = reloaded(fitted, path)
    assert_same(loaded.predict(frame(), **options), fitted.predict(frame(), **options))
    assert_same(loaded.params, fitted.params)
    if hasattr(fitted, "bse"):
        assert_same(loaded.conf_int(level=0.9), fitted.conf_int(level=0.9))
    assert all(label in str(loaded) for label in fitted.params.index)
    assert "<table" in loaded._repr_html_()
    first = path.read_text()
    pickle.loads(pickle.dumps(loaded)).save(path)
    assert path.read_text() == first


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*/*.json")), ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_every_release_opens_the_samples(sample):
    expected = json.loads(sample.with_suffix(".expected").read_text())
    loaded = s.load(sample)
    assert_allclose(loaded.predict(pd.DataFrame(expected["newdata"]), **expected["options"]), expected["predicted"])
    assert loaded.params.to_dict() == expected["params"]
    assert loaded.formula.split()[0] in str(loaded)


def test_there_is_a_sample_of_each_kind():
    assert {sample.stem for sample in SAMPLES.glob("*/*.json")} >= set(CASES)


def test_the_path_is_kept(path):
    assert str(reloaded(model("stepwise"), path).anova) == str(model("stepwise").anova)
    assert str(reloaded(model("average"), path).anova) == str(model("average").table)


@pytest.mark.parametrize(
    "right",
    [
        "C(group, Sum) + C(dose, Treatment('mid')):a",
        "0 + group + group:a",
        "np.log(hours) + I(a > limit) + ifelse(b > 0, b, 0)",
        "I(a - mean(a)) + center(b) + cr(noise, df=3) - 1",
        "cut(a, c(-9, 0, 9)) + relevel(factor(group), 'west')",
        "I(dose > 'low') + I(group %in% c('north', 'west')) + `an odd <name>`",
        "factor(day) + band",
        "a + I(2 * a) + b",
    ],
)
def test_formulas_survive(right, path):
    limit = 0.3  # noqa: F841
    data = frame().assign(day=[datetime.date(2020, 1, 1 + n % 3) for n in range(150)], band=pd.cut(frame().b, 3))
    data["an odd <name>"] = data.noise
    fitted = s.lm(f"y ~ {right}", data)
    assert_same(reloaded(fitted, path).predict(data[5:9], **INTERVALS), fitted.predict(data[5:9], **INTERVALS))


def test_other_sources_survive(path):
    numeric = frame()[["y", "a", "b"]]
    tweedie = smf.glm("count ~ a", frame(), family=sm.families.Tweedie(var_power=1.5)).fit()
    many = frame().assign(firm=np.arange(150) // 2)
    for fitted in [
        s.lm("y ~ a + b", s.Moments.from_frame(numeric)),
        s.lm("y ~ a + group", dd.from_pandas(frame()[["y", "a", "group"]], npartitions=2)),
        s.lm("y ~ a + factor(firm)", many),
        s.glm("count ~ a", frame(), "quasipoisson", offset=np.log(frame().hours)),
        s.step(smf.ols("y ~ bs(a, df=4) + group", frame()).fit(), trace=False),
        s.step(tweedie, trace=False),
    ]:
        assert_same(reloaded(fitted, path).predict(many[:6], **INTERVALS), fitted.predict(many[:6], **INTERVALS))


def test_it_predicts_on_dask(path):
    data = frame()[["a", "b", "group", "noise"]]
    found = reloaded(model("binomial"), path).predict(dd.from_pandas(data, npartitions=2)).compute()
    assert_allclose(found, model("binomial").predict(data))


def test_a_row_that_breaks_an_aliasing_is_pointed_out(path):
    loaded = reloaded(s.lm("y ~ a + twice", frame().assign(twice=2 * frame().a)), path)
    with pytest.warns(s.FitWarning, match="rows labelled 1 do not"):
        loaded.predict({"a": [1, 1], "twice": [2, 3]})


def test_the_file_does_not_grow_with_the_rows(path):
    sizes = []
    for rows in (150, 15_000):
        s.step(s.lm("y ~ poly(a, 2) + ns(b, 3) + group", frame(rows), weights="hours"), trace=False).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_means_that_reveal_rows_are_saved_only_when_asked_for(path):
    fitted, options = cox(frame()), CURVES | INTERVALS
    with pytest.raises(s.SavedModelError, match="survival_intervals=True"):
        reloaded(fitted, path).predict(new_rows(), **options)
    fitted.save(path, survival_intervals=True)
    assert_same(s.load(path).predict(new_rows(), **options), fitted.predict(new_rows(), **options))


def test_what_needs_rows_or_errors_is_refused(path):
    outside = frame().noise.to_numpy()  # noqa: F841
    with pytest.raises(s.SavedModelError, match="outside, which has a value for each row"):
        s.lm("y ~ I(a + outside)", frame()).save(path)
    with pytest.raises(s.DataError, match="individual rows"):
        reloaded(model("linear"), path).predict(None)
    with pytest.raises(s.StepselError, match="no standard errors"):
        reloaded(model("lasso"), path).predict(new_rows(), **INTERVALS)


def test_own_functions_must_be_handed_over(path):
    def cube(x):
        return x**3

    fitted = s.lm("y ~ cube(a)", frame())
    with pytest.raises(s.SavedModelError, match="functions="):
        reloaded(fitted, path)
    assert_same(s.load(path, functions={"cube": cube}).predict(frame()), fitted.predict(frame()))


@pytest.mark.parametrize(
    ("expression", "functions"),
    [
        ("open({marker!r}, 'w')", {}),
        ("I(a + len(open({marker!r}, 'w').name))", {}),
        ("__import__('pathlib').Path({marker!r}).touch()", {}),
        ("np.save({marker!r}, a)", {}),
        ("np.save({marker!r}, a)", {"np.save": "numpy.save"}),
        ("open({marker!r}, 'w')", {"open": "own"}),
        ("open({marker!r}, 'w')", {"open": "numpy.exp", "open.hidden": "numpy.exp"}),
        ("np.save({marker!r}, a)", {"np.save": "numpy.exp", "np.save.hidden": "numpy.exp"}),
        ("I(a.to_csv({marker!r}))", {}),
        ("I([open({marker!r}, 'w') for _ in a])", {}),
        ("I((lambda f: f({marker!r}, 'w'))(open))", {}),
        ("I(eval('1'))", {}),
        ("log.__globals__['np'].save({marker!r}, a)", {}),
    ],
)
def test_code_in_a_file_is_not_run(expression, functions, path):
    s.lm("y ~ I(a + 1)", frame()).save(path)
    changes = {"expression": expression.format(marker=str(path.with_name("marker"))), "functions": functions}
    edit(path, lambda saved: saved["predictors"][0]["variables"]["I(a + 1)"].update(changes))
    with pytest.raises(s.SavedModelError):
        s.load(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: text.replace('"nobs": 150', '"nobs": 151'), "edited"),
        (lambda text: text.replace('"stepsel_format": 1', '"stepsel_format": 99'), "format 99, from a later"),
        (lambda text: "[1, 2]", "not a model"),
        (lambda text: "a,b\n1,2\n", "not a model"),
    ],
)
def test_a_bad_file_is_refused_by_cause(change, cause, path):
    model("linear").save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(s.SavedModelError, match=cause):
        s.load(path)


def test_the_layout_does_not_matter(path):
    model("linear").save(path)
    path.write_bytes(json.dumps(json.loads(path.read_text()), indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    assert_same(s.load(path).params, model("linear").params)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    model("linear").save(path)
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        model("binomial").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_lacks_a_variable_is_refused_on_loading(path):
    s.lm("y ~ a", frame()).save(path)
    edit(path, lambda saved: saved["predictors"][0]["variables"].clear())
    with pytest.raises(s.SavedModelError, match="edited"):
        s.load(path)


@pytest.mark.parametrize("zone", ["Europe/Paris", dateutil.tz.tzutc(), "UTC", "-03:30"])
def test_levels_that_are_times_load_in_any_kind_of_zone(zone, path):
    days = pd.date_range("2020-03-28", periods=3, tz=zone)
    data = pd.DataFrame({"day": days.repeat(2), "y": [0, 2, 3, 5, 8, 10]})
    assert_allclose(reloaded(s.lm("y ~ C(day)", data), path).predict(data), [1, 1, 4, 4, 9, 9])
