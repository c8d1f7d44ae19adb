"""Fits, curves and Table 1 on the demo's three sites, beside the joined rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from demo import Demo, running_demo
from matplotlib import pyplot

import liop

pytestmark = pytest.mark.filterwarnings("ignore:This is the first look-up")


@pytest.fixture(scope="module")
def demo() -> Iterator[Demo]:
    with running_demo() as demo:
        yield demo
    pyplot.close("all")


@pytest.fixture
def trial(demo: Demo) -> liop.Dataset:
    return liop.connect(home=demo.home).dataset("trial", all_sites=True)


@pytest.fixture
def rows(demo: Demo) -> pd.DataFrame:
    return pd.concat(map(pd.read_csv, Path(demo.home).parent.glob("trial-*.csv")))


def test_a_fit_is_that_of_the_joined_rows(trial: liop.Dataset, rows: pd.DataFrame) -> None:
    fit = trial.fit("weight ~ age + sex", where="arm = 'drug'")
    rows = rows[rows["arm"] == "drug"]
    design = np.column_stack([np.ones(len(rows)), rows["sex"] == "male", rows["age"]])
    assert fit.terms["term"].tolist() == ["Intercept", "sex[T.male]", "age"]
    expected = np.linalg.lstsq(design, rows["weight"].to_numpy(), rcond=None)[0]
    assert fit.terms["estimate"].tolist() == pytest.approx(expected, rel=1e-8)
    assert fit.n == len(rows)
    ax = fit.plot()
    assert ax.get_xscale() == "linear"
    assert np.asarray(ax.lines[0].get_xdata()) == pytest.approx(expected[1:], rel=1e-8)


def test_a_forest_plot_of_ratios_has_a_log_scale_and_no_intercept(trial: liop.Dataset) -> None:
    fit = trial.fit("responded ~ arm + stage", "binomial")
    ax = fit.plot()
    assert ax.get_xscale() == "log"
    assert [it.get_text() for it in ax.get_yticklabels()] == fit.terms["term"][1:].tolist()
    assert np.asarray(ax.lines[0].get_xdata()).tolist() == fit.terms["ratio"][1:].tolist()


def test_a_meta_analysis_asks_every_site(demo: Demo) -> None:
    fit = liop.connect(home=demo.home).dataset("trial").fit("weight ~ sex", meta=True)
    assert sorted(fit.receipt.signers) == ["north", "south", "west"]
    assert "tau2" in fit.terms


@pytest.mark.filterwarnings("ignore:A median is withheld")
def test_curves_are_near_those_of_the_joined_rows(trial: liop.Dataset, rows: pd.DataFrame) -> None:
    curves = trial.survival("Surv(days, died) ~ arm", at=365)
    # Nobody is censored in the first two years, so the curve is a plain share until then.
    expected = (rows["days"] > 365).groupby(rows["arm"]).mean()
    found = curves.points.set_index("group")["survival"]
    assert found.to_dict() == pytest.approx(expected.to_dict(), abs=0.01)
    drawn = [np.asarray(line.get_ydata()).tolist() for line in curves.plot().lines]
    assert drawn == [[1, share] for share in found]
    again = liop.verify(curves.receipt)
    assert isinstance(again, liop.Curves)
    assert again.logrank == curves.logrank


def test_a_withheld_point_warns_and_is_not_on_the_line(demo: Demo) -> None:
    south = liop.connect(home=demo.home).dataset("trial", site="south")
    with pytest.warns(liop.WithheldWarning):
        curves = south.survival("Surv(days, died) ~ 1", at=[500, 501, 502])
    hidden = curves.points["survival"].isna()
    listed = curves.withheld.query("column == 'survival'")["row"]
    assert set(listed) == set(np.flatnonzero(hidden)) != set()
    assert np.asarray(curves.plot().lines[0].get_xdata()).size == 1 + (~hidden).sum()


def test_table_1_has_its_text_and_its_numbers(trial: liop.Dataset, rows: pd.DataFrame) -> None:
    table = trial.table1("arm", ["age", "sex"])
    means = rows.groupby("arm")["age"].mean()
    numbers = table.numbers.query("column == 'age'").set_index("group")
    assert numbers["mean"].to_dict() == pytest.approx(means.to_dict())
    assert str(table.iloc[0, 2]).startswith(f"{means['control']:.1f} (")
    assert table.tests["column"].tolist() == ["age", "age", "sex"]


def test_a_consortium_answers_as_one_table(demo: Demo) -> None:
    clinic = liop.connect(home=demo.home).dataset("clinic", all_sites=True)
    table = clinic.sql("select count(*) as n from clinic")
    assert table["n"].tolist() == [1250]
    assert liop.verify(table.receipt).result == table.result


def test_a_proved_answer_is_checked_here_and_offline(
    trial: liop.Dataset, rows: pd.DataFrame
) -> None:
    table = trial.sql("select avg(responded) as share from trial", prove=True)
    assert table.proved
    assert table["share"].tolist() == pytest.approx([rows["responded"].mean()])
    assert liop.verify(table.receipt).proved
