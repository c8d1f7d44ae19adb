"""Plots. Matplotlib is slow to import, so that waits for the first of them."""

import math
from typing import TYPE_CHECKING, Any

from ._border import Json
from ._text import line
from .errors import UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INTERCEPTS = {"Intercept", "(Intercept)", "intercept"}
_OF_A_BIN = {"from", "to", "count", "count.low", "count.high"}


def forest(terms: list[Json], ax: "Axes | None") -> "Axes":
    shown = [it for it in terms if it["term"] not in _INTERCEPTS] or terms
    has_ratios = any("ratio" in it for it in shown)
    keys = ("ratio", "ratio_low", "ratio_high") if has_ratios else ("estimate", "low", "high")
    middles, lows, highs = (_floats(shown, key) for key in keys)
    if all(map(math.isnan, middles)):
        raise UsageError("this fit has no estimate to draw; its notes say why")
    ax = ax or _new_axes(height=1.2 + 0.4 * len(shown))
    places = range(len(shown))
    ax.hlines(places, lows, highs, color="black", linewidth=1)
    ax.plot(middles, places, "s", color="black")
    ax.axvline(1 if has_ratios else 0, color="grey", linestyle=":")
    ax.set_yticks(places, [_label(it["term"]) for it in shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_xlabel(f"{keys[0]}, with its 95% interval")
    if has_ratios:
        _log_scale(ax)
    return ax


def survival(curves: list[Json], ax: "Axes | None") -> "Axes":
    ax = ax or _new_axes()
    drawn = []
    for curve in curves:
        known = [it for it in curve["points"] if it["survival"] is not None]
        points = [{"time": 0, "survival": 1, "low": 1, "high": 1}, *known]
        times = _floats(points, "time")
        # Steps would claim that nobody had an event between two of these times.
        (mark,) = ax.plot(times, _floats(points, "survival"), ".-")
        color = mark.get_color()
        lows, highs = _floats(points, "low"), _floats(points, "high")
        ax.fill_between(times, lows, highs, color=color, alpha=0.15, linewidth=0)
        for point in curve["points"]:
            if "between" in point:
                ax.vlines(point["time"], *point["between"], color=color, linestyle=":")
        drawn.append(mark)
    if len(curves) > 1:
        ax.legend(drawn, [_label(curve["group"]) for curve in curves], frameon=False)
    ax.set(xlabel="time", ylabel="survival", ylim=(0, 1.02))
    ax.set_xlim(left=0)
    return ax


def histogram(rows: list[Json], ax: "Axes | None") -> "Axes":
    ax = ax or _new_axes()
    drawn = []
    labels = []
    for below, *bins, above in _histograms(rows):
        counts = _floats(bins, "count")
        edges = [below["to"], *(it["to"] for it in bins)]
        steps = ax.stairs(counts, edges, linewidth=1.5)
        for it in bins:
            middle = (it["from"] + it["to"]) / 2
            if it["count"] is None:
                ax.text(
                    middle, 0, " withheld", rotation=90, ha="center", color=steps.get_edgecolor()
                )
            elif it.get("count.low") is not None and it.get("count.high") is not None:
                ax.vlines(middle, it["count.low"], it["count.high"], color=steps.get_edgecolor())
        drawn.append(steps)
        labels.append(_histogram_label(below, above))
    ax.legend(drawn, labels, frameon=False)
    ax.set_ylabel("count")
    return ax


def _histograms(rows: list[Json]) -> list[list[Json]]:
    """Each starts with the count below its first edge, and ends with that above its last."""
    found: list[list[Json]] = []
    for row in rows:
        if "count" not in row or "from" not in row:
            continue
        if row["from"] is None:
            found.append([])
        found[-1].append(row)
    if not found:
        raise UsageError("this result has no bins to draw; its notes say why")
    return found


def _histogram_label(below: Json, above: Json) -> str:
    """Names its group, and tells of the values that are beyond the plot."""
    parts = [below["metric"]]
    parts += [
        f"{key} = {value}" for key, value in below.items() if key not in {*_OF_A_BIN, "metric"}
    ]
    for side, row in (("below", below), ("above", above)):
        if row["count"] is None:
            parts.append(f"those {side} are withheld")
        elif row["count"]:
            parts.append(f"{row['count']:.0f} {side}")
    return _label(", ".join(parts))


def _new_axes(height: float = 4) -> "Axes":
    from matplotlib import pyplot

    _, ax = pyplot.subplots(figsize=(6, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _log_scale(ax: "Axes") -> None:
    from matplotlib import ticker

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 30 else (1,)
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=steps))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _floats(rows: list[Json], key: str) -> list[float]:
    return [math.nan if row.get(key) is None else row[key] for row in rows]


def _label(value: Any) -> str:
    """Matplotlib would read what stands between two dollar signs as TeX."""
    return line(str(value)).replace("$", r"\$")
