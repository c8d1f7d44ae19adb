"""Fits and survival curves."""

from typing import TYPE_CHECKING

import pandas as pd

from . import _plots
from ._answer import Answer, Answered
from ._border import Json
from ._tables import as_text, frame_of
from ._text import printable, small_print

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Summary:
    """A table with lines above and below it, for a terminal or a notebook."""

    def __init__(self, heading: list[str], table: pd.DataFrame, footer: list[str]) -> None:
        self._heading = heading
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
        terms = frame_of(self.result["terms"] or [])
        return terms if len(terms) else pd.DataFrame(columns=["term", "estimate"])

    @property
    def n(self) -> int | None:
        """The rows that it rests on."""
        n: int | None = self.result["n"]
        return n

    def summary(self) -> Summary:
        """The terms, with the size of the fit and its notes."""
        heading = [self._formula, _scalars(self.result)]
        return Summary([it for it in heading if it], self.terms, self._answer.footer())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws a forest plot: ratios on a log scale if the model has them, or else estimates."""
        return _plots.forest(self.result["terms"] or [], ax)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Curves(Answered):
    """Kaplan-Meier curves, and the log-rank test between them."""

    def __init__(self, answer: Answer, formula: str, *, is_sampled: bool = False) -> None:
        self._answer = answer
        self._formula = formula
        self._is_sampled = is_sampled

    @property
    def points(self) -> pd.DataFrame:
        """By `group` and `time`: `survival`, and its 95% interval from `low` to `high`."""
        curves = self.result["curves"]
        return frame_of([{"group": it["group"], **at} for it in curves for at in it["points"]])

    @property
    def groups(self) -> pd.DataFrame:
        """A row for each curve, with its `median`."""
        curves = self.result["curves"]
        return frame_of([{k: v for k, v in it.items() if k != "points"} for it in curves])

    @property
    def logrank(self) -> Json | None:
        """`chi2` and `p`, if there are several curves."""
        test: Json | None = self.result["logrank"]
        return test

    def summary(self) -> Summary:
        """Each curve's median or its values at the times that were asked, and the log-rank test."""
        heading = [self._formula] if self._formula else []
        if self.logrank:
            heading.append(f"log-rank: {_scalars(self.logrank)}")
        table = self.points if self._is_sampled else self.groups
        return Summary(heading, table, self._answer.footer())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws each curve with its interval. Times that were asked with `at` are drawn as dots."""
        return _plots.survival(self.result["curves"], ax, is_sampled=self._is_sampled)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _scalars(fields: Json) -> str:
    shown = {key: it for key, it in fields.items() if not isinstance(it, list | dict)}
    return ", ".join(f"{key} = {_number(value)}" for key, value in shown.items())


def _number(value: object) -> str:
    if not isinstance(value, float):
        return "null" if value is None else str(value)
    return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
