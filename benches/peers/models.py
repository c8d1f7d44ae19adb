"""statsmodels' side of the benchmark. It writes a made-up table, fits it, and prints one JSON value."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import statsmodels.api as sm  # type: ignore[import-untyped]
import statsmodels.formula.api as smf  # type: ignore[import-untyped]


def patients(rows: int) -> pd.DataFrame:
    """Each term has an effect, and many events are tied, as times are whole days."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 90, rows),
            "sex": random.integers(0, 2, rows),
            "chol": random.normal(240, 45, rows).round(1),
            "ward": random.choice(["east", "north", "south", "west"], rows),
        }
    )
    risk = (table.age - 55) / 25 + 0.5 * table.sex + (table.chol - 240) / 150 + 0.4 * (table.ward == "west") - 1
    table["ill"] = (random.random(rows) < 1 / (1 + np.exp(-risk))).astype(int)
    death, end = random.exponential(1000 / np.exp(risk)), random.uniform(0, 3650, rows)
    table["days"] = np.ceil(np.minimum(death, end)).astype(int)
    table["died"] = (death < end).astype(int)
    return table


def timed(fit: Callable[[], Any], runs: int) -> dict[str, object]:
    """The median time of a fit with its standard errors, and both of those."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = fit()
        numbers = {"estimate": list(result.params), "se": list(result.bse)}
        times.append(time.perf_counter() - start)
    return {"ms": statistics.median(times) * 1000, **numbers}


def main(path: str, rows: str, terms: str) -> dict[str, object]:
    table = patients(int(rows))
    table.to_csv(path, index=False)
    built = smf.logit(f"ill ~ {terms}", table)
    return {
        "logistic": timed(lambda: smf.logit(f"ill ~ {terms}", table).fit(disp=0), 3),
        "matrix": timed(lambda: sm.Logit(built.endog, built.exog).fit(disp=0), 3),
        "cox": timed(lambda: smf.phreg(f"days ~ {terms}", table, status=table.died, ties="efron").fit(), 1),
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
