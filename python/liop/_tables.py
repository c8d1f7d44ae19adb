"""Results that are DataFrames."""

from typing import TYPE_CHECKING, ClassVar, cast

import pandas as pd

from . import _plots
from ._answer import Answer, Answered
from ._frames import frame_of
from ._text import printable, small_print

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from typing_extensions import Self


class Table(Answered, pd.DataFrame):
    """A DataFrame with its `notes`, `withheld` cells and `receipt`.

    What pandas makes from it is a plain DataFrame, since the receipt does not vouch for that.
    """

    _metadata: ClassVar[list[str]] = ["_answer"]

    @classmethod
    def _of(cls, answer: Answer) -> "Self":
        # The frame is new, so it can become the table. A copy would take nearly as long again.
        table = cast("Self", cls._cells(answer))
        object.__setattr__(table, "__class__", cls)
        object.__setattr__(table, "_answer", answer)
        return table

    @staticmethod
    def _cells(answer: Answer) -> pd.DataFrame:
        return frame_of(answer.rows)

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return pd.DataFrame

    def __repr__(self) -> str:
        return as_text(pd.DataFrame(self), self._answer.footer())

    def _repr_html_(self) -> str:
        return as_html(pd.DataFrame(self), self._answer.footer())


class Histogram(Table):
    """A row for each bin: `from`, `to` and `count`. The first and the last bin are open."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":  # type: ignore[override]
        """Draws the bins, an outline for each group. A withheld bin is marked, and has no bar."""
        return _plots.histogram(self._answer.rows, ax)


class Table1(Table):
    """The first table of a paper, as text to print. `numbers` and `tests` have it unrounded."""

    @staticmethod
    def _cells(answer: Answer) -> pd.DataFrame:
        paper = answer.report["paper"]
        header = ["column", "level", *paper["header"][2:]]
        lines = paper["lines"]
        used = [at for at in range(len(header)) if any(line[at] for line in lines)]
        cells = [[line[at] for at in used] for line in lines]
        return pd.DataFrame(cells, columns=[header[at] for at in used])

    @property
    def numbers(self) -> pd.DataFrame:
        """A row for each column, level and group. The rows of `withheld` are these."""
        return frame_of(self._answer.rows)

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each test between the groups."""
        return frame_of(self.result["tests"])

    def __repr__(self) -> str:
        return as_text(self.to_string(index=False), self._answer.footer())

    def _repr_html_(self) -> str:
        return printable(self.to_html(index=False)) + small_print(self._answer.footer())


def as_text(body: pd.DataFrame | str, footer: list[str]) -> str:
    return printable("\n".join([str(body), *(text.replace("\n", " ") for text in footer)]))


def as_html(frame: pd.DataFrame, footer: list[str]) -> str:
    rows = pd.get_option("display.max_rows")
    return printable(frame.to_html(max_rows=rows, notebook=True)) + small_print(footer)
