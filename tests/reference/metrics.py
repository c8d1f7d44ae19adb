"""Writes metrics.json: each statistic by NumPy, SciPy and statsmodels, on made-up rows.

The engine's tests make the same rows, and ask for each metric by the text that is its key here.
"""

import json
from pathlib import Path

import numpy as np
import scipy.stats
import statsmodels.api as sm

ROWS = 530_000

i = np.arange(ROWS, dtype=np.int64)
all_x = (i * 7919 % 1009) ** 2 / 1e4 + i / 1e5
all_z = i * 104729 % 613 / 10
all_ill = (i * 31337 % 211 < 20 + all_x + all_z / 2).astype(float)


def fit(model, term, deviance, dropped):
    return {
        "n": int(model.nobs),
        "coefficients": dict(zip(["intercept", term], model.params)),
        "standard_errors": dict(zip(["intercept", term], model.bse)),
        "deviance": deviance,
        "dropped": dropped,
    }


def group(k):
    rows = ((i % 3 == 0) == k) & (all_z > 1)
    whole = rows & (i % 17 != 0)
    dropped = int(rows.sum() - whole.sum())
    x, z, ill = all_x[whole], all_z[whole], all_ill[whole]
    line = sm.OLS(x, sm.add_constant(z)).fit()
    odds = sm.Logit(ill, sm.add_constant(x)).fit(disp=0)
    edges = [10, 30, 60]
    return {
        "count(r => r.x)": len(x),
        "countDistinct(r => r.z)": len(set(all_z[rows])),
        "sum(r => r.x)": x.sum(),
        "mean(r => r.x)": x.mean(),
        "variance(r => r.x)": x.var(ddof=1),
        "stddev(r => r.x)": x.std(ddof=1),
        "skewness(r => r.x)": scipy.stats.skew(x, bias=False),
        "min(r => r.x)": x.min(),
        "max(r => r.x)": x.max(),
        "quantile(r => r.x, 0.9)": np.quantile(x, 0.9),
        f"histogram(r => r.x, {edges})": {
            "edges": edges,
            "counts": np.histogram(x, edges)[0].tolist(),
            "below": int((x < 10).sum()),
            "above": int((x > 60).sum()),
        },
        "correlation(r => r.x, r => r.ill)": np.corrcoef(x, ill)[0, 1],
        "linear(r => r.x, { z: r => r.z })": fit(line, "z", line.ssr, dropped),
        "logistic(r => r.ill, { x: r => r.x })": fit(odds, "x", -2 * odds.llf, dropped),
    }


text = json.dumps({"rows": ROWS, "groups": [group(0), group(1)]}, indent=1)
Path(__file__).with_suffix(".json").write_text(text + "\n")
