"""Writes made-up people and visits as Parquet, and times DuckDB's joins of them.

`joins.py FOLDER VISITS THREADS SQL..` prints each statement's median time and its rows, as JSON.
"""

import json
import statistics
import sys
import time

import duckdb

VISITS_PER_PERSON = 10


def main(folder: str, visits: str, threads: str, *statements: str) -> list[dict[str, object]]:
    people = int(visits) // VISITS_PER_PERSON
    database = duckdb.connect(config={"threads": threads})
    database.execute(f"""
        create macro draw(row, salt, below) as ((hash(row * 16 + salt) >> 16) % below)::integer;
        create table d as select
            (1000000 + range)::integer as patient_id,
            date '1935-01-01' + draw(range, 0, 25000) as birthdate,
            18 + draw(range, 1, 72) as age,
            (1000 + draw(range, 2, 3000)) / 10 as chol,
            ['east', 'north', 'west', 'south', 'day', 'night', 'heart', 'lung'][1 + draw(range, 3, 8)] as ward
        from range({people});
        create table visits as select
            1000000 + draw(range, 4, {people}) as patient_id,
            date '2010-01-01' + draw(range, 5, 5000) as seen,
            'I' || (10 + draw(range, 6, 20)) as code,
            draw(range, 7, 100000) / 100 as cost
        from range({visits});
        copy d to '{folder}/people.parquet';
        copy visits to '{folder}/visits.parquet';
    """)
    found: list[dict[str, object]] = []
    for statement in statements:
        times = []
        for _ in range(10):
            start = time.perf_counter()
            rows = database.execute(statement).fetchall()
            times.append(time.perf_counter() - start)
        found.append({"ms": statistics.median(times[1:]) * 1000, "rows": rows})
    return found


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
