"""Picks the class for a result by its shape."""

from ._answer import Answer
from ._models import Curves, Fit
from ._tables import Histogram, Table, Table1


def table_of(answer: Answer) -> Table:
    rows = answer.rows
    if rows and all(row.keys() >= {"from", "to", "count", "metric"} for row in rows):
        return Histogram._of(answer)
    return Table._of(answer)


def result_of(answer: Answer) -> Table | Fit | Curves:
    result = answer.report.get("result")
    keys = result.keys() if isinstance(result, dict) else set()
    if "paper" in answer.report:
        return Table1._of(answer)
    if {"n", "dropped", "terms"} <= keys:
        return Fit(answer, "")
    if {"curves", "logrank"} <= keys:
        return Curves(answer, "")
    return table_of(answer)
