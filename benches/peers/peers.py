"""DuckDB's and OpenDP's side of the benchmark. Each command prints one JSON value."""

import csv
import json
import math
import statistics
import sys
import time
from collections.abc import Callable

import duckdb
import opendp.prelude as dp


def duck(parquet: str, sql: str, threads: str) -> dict[str, object]:
    """The median time of a query on a table held in memory, and its rows."""
    database = duckdb.connect(config={"threads": threads})
    database.read_parquet(parquet).create("t")
    times = []
    for _ in range(16):
        start = time.perf_counter()
        rows = database.execute(sql).fetchall()
        times.append(time.perf_counter() - start)
    return {"ms": statistics.median(times[1:]) * 1000, "rows": rows}


def opendp_errors(table: str, runs: str) -> dict[str, dict[str, float]]:
    """Each statistic, and its root-mean-square error at epsilon 1. The size is private."""
    dp.enable_features("contrib")
    with open(table, newline="") as file:
        rows = list(csv.DictReader(file))
    ages = [int(row["age"]) for row in rows]
    incomes = [int(float(row["income"])) for row in rows]
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.symmetric_distance()

    def noisy(exact: dp.Transformation, values: list[int], epsilon: float) -> Callable[[], float]:
        noise = dp.m.make_laplace(*exact.output_space, scale=exact.map(1) / epsilon)
        assert math.isclose((exact >> noise).map(1), epsilon)
        value = exact(values)
        return lambda: float(noise(value))

    def count(epsilon: float) -> Callable[[], float]:
        return noisy(space >> dp.t.then_count(), ages, epsilon)

    def total(values: list[int], bounds: tuple[int, int], epsilon: float) -> Callable[[], float]:
        return noisy(space >> dp.t.then_clamp(bounds) >> dp.t.then_sum(), values, epsilon)

    def best(truth: float, *draws: Callable[[], float]) -> dict[str, float]:
        squares = ([(draw() - truth) ** 2 for _ in range(int(runs))] for draw in draws)
        return {"truth": truth, "error": math.sqrt(min(map(statistics.fmean, squares)))}

    # Sums about the middle of their bounds need half the noise. Each takes the best of a few splits.
    centred = [age - 50 for age in ages]
    squares = [x * x - 1250 for x in centred]

    def mean(share: float) -> Callable[[], float]:
        first, size = total(centred, (-50, 50), 1 - share), count(share)
        return lambda: 50 + first() / size()

    def stddev(share: float) -> Callable[[], float]:
        first, second = total(centred, (-50, 50), share), total(squares, (-1250, 1250), 0.6 - share)
        size = count(0.4)

        def draw() -> float:
            n = size()
            return math.sqrt(max(0, 1250 + second() / n - (first() / n) ** 2) * n / (n - 1))

        return draw

    def median(values: list[int], candidates: range) -> Callable[[], float]:
        def at(scale: float) -> dp.Measurement:
            return dp.m.make_private_quantile(*space, dp.max_divergence(), list(candidates), 0.5, scale)

        chosen = dp.binary_search_chain(at, d_in=1, d_out=1.0)
        return lambda: float(chosen(values))

    bins = space >> dp.t.then_find_bin([40, 60]) >> dp.t.then_count_by_categories([0, 1, 2])
    noisy_bins = dp.binary_search_chain(lambda scale: bins >> dp.m.then_laplace(scale), d_in=1, d_out=1.0)
    return {
        "count": best(len(ages), count(1)),
        "sum": best(sum(ages), total(ages, (0, 100), 1)),
        "mean": best(statistics.fmean(ages), *map(mean, (0.1, 0.2, 0.3))),
        "stddev": best(statistics.stdev(ages), *map(stddev, (0.1, 0.15, 0.2))),
        "bin": best(sum(age < 40 for age in ages), lambda: noisy_bins(ages)[0]),
        "median": best(statistics.median(ages), median(ages, range(101))),
        "median income": best(
            statistics.median(incomes), *(median(incomes, range(0, 500_001, step)) for step in (100, 500))
        ),
    }


if __name__ == "__main__":
    print(json.dumps(duck(*sys.argv[2:]) if sys.argv[1] == "duckdb" else opendp_errors(*sys.argv[2:])))
