"""From rows of JSON to a DataFrame, quickly: that is most of what Python adds to a small query."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ._border import Json

# From version 3 on, pandas takes finished columns, and need not work out their types.
_from_blocks = getattr(getattr(pd.api, "internals", None), "create_dataframe_from_blocks", None)
# It calls a frame of 100 blocks fragmented, and warns of it.
_MAX_BLOCKS = 32
_NULL = type(None)


def frame_of(rows: list[Json]) -> pd.DataFrame:
    names = tuple(dict.fromkeys(name for row in rows for name in row))
    columns = [_column([row.get(name) for row in rows]) for name in names]
    if _from_blocks is None or not 0 < len(names) <= _MAX_BLOCKS:
        return pd.DataFrame(dict(zip(names, columns, strict=True)))
    blocks = [(_block(column), np.array([at])) for at, column in enumerate(columns)]
    frame: pd.DataFrame = _from_blocks(blocks, pd.RangeIndex(len(rows)), _labels(names).view())
    return frame


def _column(cells: list[Any]) -> Any:
    """An array, or for text the list itself."""
    kinds = set(map(type, cells))
    if kinds in ({int}, {bool}):
        return np.array(cells)
    if kinds <= {float, int, _NULL}:
        return np.array(cells, dtype=float)
    if kinds <= {str, _NULL}:
        return cells
    return np.fromiter(cells, dtype=object, count=len(cells))


def _block(column: Any) -> Any:
    return pd.array(column, dtype="str") if isinstance(column, list) else column.reshape(1, -1)


@lru_cache(maxsize=64)
def _labels(names: tuple[str, ...]) -> Any:
    return pd.Index(names)
