"""What needs no node, and so runs on every platform."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pytest

import liop
from liop._frames import frame_of

COUNT = "return table.aggregate({ n: count() })"


def test_a_home_keeps_its_identity(tmp_path: Path) -> None:
    homes = [tmp_path / "a", tmp_path / "a", tmp_path / "b"]
    first, again, other = (liop.connect(home=home).peer_id for home in homes)
    assert first == again != other
    assert liop.connect(home=tmp_path / "a").trust("d", add=other) == [other]


def test_a_receipt_of_the_first_release_verifies() -> None:
    file = Path(__file__).parents[2] / "tests/fixtures/v1/receipt.json"
    assert liop.verify(file).result == json.loads(json.loads(file.read_text())["output"])


def test_a_frame_is_the_one_that_pandas_would_make_and_shares_nothing() -> None:
    rows: list[dict[str, Any]] = [
        {"text": "a", "whole": 1, "real": 1, "flag": True, "mixed": "a", "range": [1, 2]},
        {"text": None, "whole": 2, "real": None, "flag": False, "mixed": 1, "range": [3, 4]},
    ]
    first = frame_of(rows)
    first.columns.name = "changed"
    first.loc[0, "whole"] = 9
    pd.testing.assert_frame_equal(frame_of(rows), pd.DataFrame(rows))
    assert frame_of([]).empty


def test_bad_arguments_are_refused_before_anything_is_sent(tmp_path: Path) -> None:
    client = liop.connect(home=tmp_path)
    dataset = client.dataset("d")
    calls: list[Callable[[], object]] = [
        lambda: liop.connect("localhost:4001", home=tmp_path),
        lambda: liop.connect(home=tmp_path, timeout=-1),
        lambda: liop.connect(home=tmp_path, remember=True),
        lambda: liop.verify(tmp_path / "r.json", signers=[]),
        lambda: client.dataset("d", allow_partial=True),
        lambda: client.dataset("d", site=[]),
        lambda: client.trust("d", add="nobody"),
        lambda: dataset.run(COUNT, {"x": float("nan")}),
        lambda: dataset.run(COUNT, {"x": object()}),
        lambda: dataset.run("\ud800"),
        lambda: dataset.run(COUNT, all_sites=True),  # type: ignore[call-arg]
        lambda: dataset.fit("y ~ x", "gamma"),  # type: ignore[arg-type]
    ]
    for wrong in calls:
        with pytest.raises(liop.UsageError):
            wrong()
    with pytest.raises(liop.LocalError, match="cannot read"):
        dataset.run(tmp_path / "none.js")
