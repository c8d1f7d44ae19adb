"""Fits and survival curves."""

from typing import TYPE_CHECKING

import pandas as pd

from . import _plots
from ._answer import INCOMPLETE, Answer, Answered
from ._border import Json
from ._frames import frame_of
from ._tables import as_text
from ._text import printable, small_print

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Summary:
    """A table with lines above and below it, for a terminal or a notebook."""

    def __init__(self, heading: list[str], table: pd.DataFrame, footer: list[str]) -> None:
        self._heading = [text for text in heading if text]
        self._table = table
        self._footer = footer

    def __repr__(self) -> str:
        table = self._table.to_string(index=False, formatters=self._formats(), na_rep="null")
        return as_text("\n".join([*self._heading, table]), self._footer)

    def _repr_html_(self) -> str:
        table = self._table.to_html(index=False, formatters=self._formats(), na_rep="null")
        return small_print(self._heading) + printable(table) + small_print(self._footer)

    def _formats(self) -> Json:
        return dict.fromkeys(self._table.select_dtypes("float").columns, _number)


class Fit(Answered):
    """A fitted model."""

    def __init__(self, answer: Answer, formula: str) -> None:
        self._answer = answer
        self._formula = formula

    @property
    def terms(self) -> pd.DataFrame:
        """By term: `estimate`, `se`, `p`, and the 95% interval from `low` to `high`.

        A logistic, Poisson or Cox model also has `ratio`, with `ratio_low` and `ratio_high`.
        """
        return frame_of(self._rows())

    @property
    def n(self) -> int | None:
        """The rows that it rests on."""
        n: int | None = self.result["n"]
        return n

    def summary(self) -> Summary:
        """The terms, with the size of the fit and its notes."""
        heading = [self._formula, _scalars(self.result)]
        return Summary(heading, self.terms, self._answer.footer())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws a forest plot: ratios on a log scale if the model has them, or else estimates."""
        return _plots.forest(self.result["terms"], ax)

    def _rows(self) -> list[Json]:
        return [{**term, **_left_out(self.result)} for term in self.result["terms"]]

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Curves(Answered):
    """Kaplan-Meier curves, and the log-rank test between them."""

    def __init__(self, answer: Answer, formula: str) -> None:
        self._answer = answer
        self._formula = formula

    @property
    def points(self) -> pd.DataFrame:
        """By `group` and `time`: `survival`, and its 95% interval from `low` to `high`."""
        return frame_of(self._rows())

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each curve, with its `median`."""
        curves = self.result["curves"]
        return frame_of([{k: v for k, v in it.items() if k != "points"} for it in curves])

    @property
    def logrank(self) -> Json:
        """`chi2`, `df` and `p`, which are None for a single curve."""
        return dict(self.result["logrank"])

    def summary(self) -> Summary:
        """Each curve's size and median, and the log-rank test."""
        heading = [self._formula]
        if len(self.result["curves"]) > 1:
            heading.append(f"log-rank: {_scalars(self.logrank)}")
        return Summary(heading, self.groups, self._answer.footer())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Joins each curve's points, in a band for their intervals.

        A withheld point is drawn as the dotted range in which it lies.
        """
        return _plots.survival(self.result["curves"], ax)

    def _rows(self) -> list[Json]:
        rows = []
        for curve in self.result["curves"]:
            rows += [{"group": curve["group"], **it, **_left_out(curve)} for it in curve["points"]]
        return rows

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _left_out(part: Json) -> Json:
    """The sites that a fit or a curve lacks, as a pooled table names them on each of its rows."""
    return {INCOMPLETE: ", ".join(part["left_out"])} if "left_out" in part else {}


def _scalars(fields: Json) -> str:
    shown = {key: it for key, it in fields.items() if not isinstance(it, list | dict)}
    return ", ".join(f"{key} = {_number(value)}" for key, value in shown.items())


def _number(value: object) -> str:
    if not isinstance(value, float):
        return "null" if value is None else str(value)
    return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
