"""From rows of JSON to a DataFrame, quickly: that is most of what Python adds to a small query."""

from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ._border import Json

# From version 3 on, pandas takes finished columns, and need not work out their types.
_from_blocks = getattr(getattr(pd.api, "internals", None), "create_dataframe_from_blocks", None)
# It calls a frame of 100 blocks fragmented, and warns of it.
_MAX_BLOCKS = 32
_NULL = type(None)
_PLACES = [np.array([at]) for at in range(_MAX_BLOCKS)]


def frame_of(rows: list[Json]) -> pd.DataFrame:
    names = tuple(dict.fromkeys(chain.from_iterable(rows)))
    columns = [_column([row.get(name) for row in rows]) for name in names]
    if _from_blocks is None or not 0 < len(names) <= _MAX_BLOCKS:
        return pd.DataFrame(dict(zip(names, columns, strict=True)))
    blocks = list(zip(map(_block, columns), _PLACES, strict=False))
    index, labels = _axes(len(rows), names)
    frame: pd.DataFrame = _from_blocks(blocks, index.view(), labels.view())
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
    if isinstance(column, list):
        return _text_array()(column)
    return column.reshape(1, -1)


@cache
def _text_array() -> Any:
    """`pd.array` would look for this type at each call, and take as long as all the rest."""
    dtype: Any = pd.api.types.pandas_dtype("str")
    return partial(dtype.construct_array_type()._from_sequence, dtype=dtype)


@lru_cache(maxsize=64)
def _axes(rows: int, names: tuple[str, ...]) -> tuple[Any, Any]:
    return pd.RangeIndex(rows), pd.Index(names)
