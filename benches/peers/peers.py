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


def opendp_errors(table: str, runs: str) -> dict[str, float]:
    """Root-mean-square errors at epsilon 1 on the ages, from 0 to 100. The size is private."""
    dp.enable_features("contrib")
    with open(table, newline="") as file:
        ages = [int(row["age"]) for row in csv.DictReader(file)]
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

    def error(draw: Callable[[], float], truth: float) -> float:
        return math.sqrt(statistics.fmean((draw() - truth) ** 2 for _ in range(int(runs))))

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

    def median(scale: float) -> dp.Measurement:
        return dp.m.make_private_quantile(*space, dp.max_divergence(), list(range(101)), 0.5, scale)

    chosen = dp.binary_search_chain(median, d_in=1, d_out=1.0)
    return {
        "count": error(count(1), len(ages)),
        "sum": error(total(ages, (0, 100), 1), sum(ages)),
        "mean": min(error(mean(share), statistics.fmean(ages)) for share in (0.1, 0.2, 0.3)),
        "stddev": min(error(stddev(share), statistics.stdev(ages)) for share in (0.1, 0.15, 0.2)),
        "median": error(lambda: chosen(ages), statistics.median(ages)),
    }


if __name__ == "__main__":
    print(json.dumps(duck(*sys.argv[2:]) if sys.argv[1] == "duckdb" else opendp_errors(*sys.argv[2:])))
