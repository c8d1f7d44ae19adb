"""What every result has beside its numbers: notes, what is withheld or missing, and a receipt."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ._border import Json, Reply, warn
from ._receipt import Receipt
from .errors import LiopWarning, MissingSiteWarning, WithheldWarning

# A node tells of withholding in the notes that it signs, and marks no cell of a plan's result.
_TELLS_OF_CELLS = re.compile(r"\bwithh[eo]ld|too few people")
_TELLS_OF_GROUPS = re.compile(r"\bgroup\b.*\bleft out|\bgroups\b.*\bleft out|\bleft out\b.*\bgroup")
_QUOTED = re.compile(r"`([^`]+)`")
INCOMPLETE = "_incomplete"
# At a histogram's open ends these are null, and are not withheld.
_BIN_EDGES = ("from", "to")


class Answer:
    """A reply that holds a result."""

    def __init__(self, reply: Reply, home: Path | None) -> None:
        self.report = reply.report
        self.rows: list[Json] = reply.report["rows"]
        self.notes: list[str] = reply.report["notes"]
        entries: list[Json] = reply.report.get("sites", [reply.report])
        self.sites = [entry for entry in entries if "error" not in entry]
        holes = [entry for entry in entries if "error" in entry] + reply.report.get("missing", [])
        self.missing = {hole["peer"]: hole["error"]["message"] for hole in holes}
        self._receipt = reply.receipt
        self._home = home

    @cached_property
    def receipt(self) -> Receipt:
        signers = {site["site"]: site["peer"] for site in self.sites}
        return Receipt(str(self._receipt), signers, self._home)

    def warn(self) -> None:
        warn_of_sites(self.report, self.missing)
        for note in self.notes:
            if "has changed its commitment" in note:
                warn(note, LiopWarning)
        notes = [
            it for it in self.notes if _TELLS_OF_CELLS.search(it) or _TELLS_OF_GROUPS.search(it)
        ]
        if not notes and any(INCOMPLETE in row or "left_out" in row for row in self.rows):
            notes = ["Some numbers may leave out a site."]
        if notes:
            warn(f"{notes[0]} See .notes and .withheld.", WithheldWarning)

    def footer(self) -> list[str]:
        lines = [f"note: {note}" for note in self.notes]
        lines += [f"missing: {peer}: {why}" for peer, why in self.missing.items()]
        standing = "Proved" if self.report.get("proved") else "Verified"
        return [*lines, f"{standing} answer from {', '.join(sorted(self.receipt.signers))}."]

    def withheld_cells(self, rows: list[Json]) -> Iterator[tuple[int, str | None, str | None]]:
        notes = [note for note in self.notes if _TELLS_OF_CELLS.search(note)]
        named = {name for note in notes for name in _QUOTED.findall(note)}
        columns = {column for row in rows for column in row}
        # A number that is worked out from a withheld one has another name, so any null may be one.
        is_exact = bool(named) and named <= columns
        for at, row in enumerate(rows):
            sites = row.get(INCOMPLETE)
            if "paper" in self.report:
                hidden = row["withheld"].split(", ") if "withheld" in row else []
            elif notes:
                nulls = [it for it, cell in row.items() if cell is None and it not in _BIN_EDGES]
                hidden = [it for it in nulls if it in named or not is_exact]
            else:
                hidden = []
            for column in hidden:
                yield at, column, sites
            if sites and not hidden:
                yield at, None, sites


class Answered:
    """The parts that all results share."""

    _answer: Answer

    @property
    def result(self) -> Any:
        """The result as the command line gives it in JSON. It is None if it cannot be pooled."""
        return self._answer.report.get("result")

    @property
    def intervals(self) -> Any:
        """On a private dataset, `[low, high]` for each number of `result`."""
        return self._answer.report.get("intervals")

    @property
    def notes(self) -> list[str]:
        """What a reader should know, such as what was left out and why."""
        return list(self._answer.notes)

    @property
    def withheld(self) -> pd.DataFrame:
        """The `row` and `column` of each withheld cell, and the `sites` that its row may lack.

        It cannot tell a withheld cell from one in the same column that has no values. A row whose
        numbers are of only some sites has no `column`.
        """
        cells = self._answer.withheld_cells(self._rows())
        return pd.DataFrame(list(cells), columns=["row", "column", "sites"])

    @property
    def missing_sites(self) -> dict[str, str]:
        """The PeerID of each site that gave no answer, with the reason."""
        return dict(self._answer.missing)

    @property
    def budget(self) -> dict[str, Json]:
        """By site, what was left after this answer: queries under `columns`, or `epsilon`."""
        return {it["site"]: it["budget"] for it in self._answer.sites if "budget" in it}

    @property
    def proved(self) -> bool:
        """Whether its numbers were proved true of the sites' committed tables."""
        return bool(self._answer.report.get("proved"))

    @property
    def receipt(self) -> Receipt:
        """The signed receipt."""
        return self._answer.receipt

    def _rows(self) -> list[Json]:
        """The rows that `withheld` counts."""
        return self._answer.rows


def warn_of_sites(report: Json, missing: dict[str, str]) -> None:
    for peer, why in missing.items():
        warn(f"The site {peer} is missing: {why}", MissingSiteWarning)
    for peer in report.get("newcomers", []):
        warn(
            f"The newcomer {peer} announces this dataset, and is left out. If you know it, pass it "
            "to trust().",
            MissingSiteWarning,
        )
    if note := report.get("first_sight"):
        warn(f"{note[0].upper()}{note[1:]}.", LiopWarning)
