"""Made-up tables, random SQL about them, and DuckDB's answers.

`sql.py FOLDER SEED COUNT` writes the tables into FOLDER. It prints the statements of
`tests/cases/sql.txt` and COUNT random ones, each with its rows, as JSON.
"""

import csv
import datetime
import decimal
import json
import math
import pathlib
import random
import sys
from typing import ClassVar

import duckdb

TYPES = {
    "people": "id VARCHAR, born DATE, died DATE, sex VARCHAR, ward VARCHAR, age INTEGER, chol DOUBLE,"
    ' "Body Weight" DOUBLE, height DOUBLE, smoker BOOLEAN, ill INTEGER, seen TIMESTAMP',
    "visits": "patient VARCHAR, started DATE, ended DATE, code VARCHAR, kind INTEGER, cost DOUBLE",
    "drugs": "patient VARCHAR, given DATE, drug VARCHAR, dose DOUBLE",
}
CODES = ["E11.9", "E11.2", "I10", "J45", "N18.3"]


def write_tables(folder: pathlib.Path, rng: random.Random, people: int) -> None:
    def sometimes(value: object, share: float = 0.08) -> object:
        return None if rng.random() < share else value

    def day(year: int, years: int) -> datetime.date:
        return datetime.date(year, 1, 1) + datetime.timedelta(rng.randrange(365 * years))

    rows: dict[str, list[list[object]]] = {name: [] for name in TYPES}
    for at in range(people):
        person = f"P{at:06}"
        seen = datetime.datetime.combine(day(2021, 2), datetime.time(rng.randrange(24), rng.randrange(60)))
        rows["people"].append([
            person, sometimes(day(1935, 60), 0.03), sometimes(day(2022, 2), 0.8), rng.choice("FM"),
            sometimes(rng.choice(["east", "north", "west wing", "Ünit 4"])), rng.randrange(30, 80),
            sometimes(rng.randrange(600, 1300) / 4), rng.randrange(100, 220) / 2, rng.randrange(150, 195),
            sometimes(rng.random() < 0.3), int(rng.random() < 0.4), sometimes(seen),
        ])  # fmt: skip
        # No person has two visits on a day, so that each has one first visit.
        for started in {day(2016, 5) for _ in range(rng.choice([0, 1, 2, 3, 4, 6]))}:
            ended = started + datetime.timedelta(rng.randrange(90))
            cost = sometimes(rng.randrange(40, 4000) / 4)
            rows["visits"].append(
                [person, started, sometimes(ended, 0.2), sometimes(rng.choice(CODES), 0.05), rng.randrange(1, 4), cost]
            )
        for _ in range(rng.randrange(3)):
            drug = rng.choice(["metformin", "statin", "insulin"])
            rows["drugs"].append([person, day(2016, 5), drug, sometimes(rng.randrange(1, 40) / 2)])
    for name, own in rows.items():
        own.sort(key=str)
        rng.shuffle(own)
        with open(folder / f"{name}.csv", "w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(column.strip().rsplit(" ", 1)[0].strip('"') for column in TYPES[name].split(","))
            writer.writerows(own)


class Writer:
    """Random expressions of each type, from the columns that are in reach."""

    def __init__(self, rng: random.Random, numbers: list[str], texts: list[str], dates: list[str], tests: list[str]):
        self.rng = rng
        self.leaves = {"N": numbers, "T": texts, "D": dates, "B": tests}

    FORMS: ClassVar = {
        "N": [
            "(<N> + <N>)", "(<N> - <n>)", "(<N> * <n>)", "(<N> / nullif(<N>, 0))", "(<N>::double % 7)", "-(<N>)",
            "abs(<N> - 50)", "floor(<N> / 10)", "ceil(<N> / 4)", "round(<N>::double / 4)", "round(<N>::double / 3, 1)",
            "trunc(<N> / 3)", "sign(<N> - 60)", "cast(<N>::double / 2 as integer)", "sqrt(abs(<N>))",
            "coalesce(<N>, <n>)", "nullif(<N>, <n>)", "least(<N>, <N>)", "greatest(<N>, <n>)",
            "case when <B> then <N> else <n> end", "case when <B> then 1 else 0 end", "case when <B> then <N> end",
            "(<B>)::int", "length(<T>)", "strpos(<T>, 't')", "year(<D>)", "extract(month from <D>)",
            "date_part('<part>', <D>)", "date_diff('<unit>', <D>, <D>)", "date_diff('<unit>', <D>, <d>)",
            "((<D>)::date - (<D>)::date)", "date_part('year', age((<D>)::date, (<D>)::date))",
        ],
        "T": [
            "upper(<T>)", "lower(<T>)", "substr(<T>, <i>, <i>)", "left(<T>, <i>)", "right(<T>, <i>)",
            "coalesce(<T>, 'none')", "nullif(<T>, <t>)", "replace(<T>, 'st', '-')", "split_part(<T>, '.', 1)",
            "trim(<T>, 'eE')", "(<T> || '!')", "strftime(<D>, '%Y-%m')", "case when <B> then 'yes' else <T> end",
            "case when <B> then 'a' when <B> then 'b' end",
        ],
        "D": [
            "date_trunc('<unit>', <D>)", "(<D> + interval (<i>) month)", "(<D> - interval '1 year')",
            "(<D> + interval 45 day)", "cast(<D> as date)", "((<D>)::date + 30)", "coalesce(<D>, <d>)",
            "least(<D>, <D>)", "case when <B> then <D> end",
        ],
        "B": [
            "<N> <op> <n>", "<N> <op> <N>", "<N> between 20 and <n>", "<N> in (1, 2, <n>)", "<N> not in (1, <n>, null)",
            "<T> <op> <t>", "<T> in (<t>, <t>)", "<T> not in (<t>, <t>)", "<T> like <like>", "<T> not ilike <like>",
            "<D> <op> <d>", "<D> <op> <D>", "<D> between date '2017-01-01' and <d>", "<N> is null", "<T> is not null",
            "<D> is null", "(<B> and <B>)", "(<B> or <B>)", "not (<B>)", "(<B>) is not true", "(<B>) is false",
            "(<B>) is null", "(<N> is distinct from <n>)",
        ],
        "A": [
            "count(*)", "count(<N>)", "count(<T>)", "count(distinct <T>)", "sum(<N>)", "avg(<N>)", "min(<N>)", "max(<N>)",
            "median(<N>::double)", "quantile_cont(<N>::double, 0.25)", "stddev(<N>)", "var_pop(<N>)", "min(<D>)", "max(<D>)",
            "count(*) filter (where <B>)", "avg(<N>) filter (where <B>)", "count_if(<B>)", "bool_or(<B>)",
            "100.0 * sum(<N>) / nullif(count(*), 0)", "coalesce(max(<N>) - min(<N>), -1)",
        ],
        "P": [
            "count(*)", "count(<N>)", "count(distinct <T>)", "sum(<N>)", "avg(<N>)", "min(<N>)", "max(<N>)",
            "max(case when <B> then 1 else 0 end)", "sum(case when <B> then <N> else 0 end)", "count(*) filter (where <B>)",
            "year(min(case when <B> then <D> end))", "sum((<B>)::int)", "bool_and(<B>)::int",
        ],
    }  # fmt: skip
    CONSTANTS: ClassVar = {
        "n": ["0", "1", "2", "2.5", "50", "60", "200", "2018"],
        "i": ["-2", "0", "1", "2", "3"],
        "t": ["'F'", "'east'", "'I10'", "'statin'", "'none'"],
        "d": ["date '2018-06-30'", "date '2020-02-29'", "date '2022-01-01'", "timestamp '2021-09-01 12:00:00'"],
        "op": ["=", "<>", "<", "<=", ">", ">="],
        "like": ["'E1%'", "'%t'", "'%s%'", "'_a%t'", "'%.%9'", "'_'"],
        "unit": ["day", "week", "month", "quarter", "year"],
        "part": ["quarter", "week", "day", "dow", "isodow", "doy", "hour"],
    }

    def fill(self, form: str, depth: int = 3) -> str:
        for name in [*self.FORMS, *self.CONSTANTS]:
            if f"<{name}>" in form:
                before, _, after = form.partition(f"<{name}>")
                return self.fill(before, depth) + self.one(name, depth) + self.fill(after, depth)
        return form

    def one(self, name: str, depth: int) -> str:
        if name in self.CONSTANTS:
            return self.rng.choice(self.CONSTANTS[name])
        if name in self.leaves and (depth <= 0 or self.rng.random() < (0.15 if name == "B" else 0.4)):
            return self.rng.choice(self.leaves[name])
        return self.fill(self.rng.choice(self.FORMS[name]), depth - 1)


def statement(rng: random.Random) -> str:
    of_people = (["p.age", "p.chol", 'p."Body Weight"', "p.ill"], ["p.sex", "p.ward"], ["p.died", "p.seen"], ["p.smoker"])
    of_visits = (["v.kind", "v.cost"], ["v.code"], ["v.started", "v.ended"], ["(v.kind = 1)"])
    people = Writer(rng, *of_people)
    both = Writer(rng, *(a + 2 * b for a, b in zip(of_people, of_visits, strict=True)))
    visits = Writer(rng, *of_visits)
    summed = Writer(rng, of_people[0] + ["x.a", "x.b"] * 3, *of_people[1:])
    join = rng.choice(["join", "left join"])
    on = "visits v on v.patient = p.id"
    source, writer, keys, metrics = "people p", people, people, ["<A>"]
    match rng.randrange(8):
        case 2:
            source, writer, keys = f"people p join {on}", both, both
            metrics.append("count(distinct p.id)")
        case 3:
            source, writer = both.fill(f"people p left join {on} and <B>", 2), both
            metrics = ["count(*)", "count(v.patient)", "count(distinct v.patient)", "sum(<N>)", "max(<N>)", "avg(<N>)"]
        case 4:
            inner = visits.fill("select v.patient, <P> as a, <P> as b from visits v where <B> group by 1", 2)
            source, writer, keys = f"people p {join} ({inner}) x on x.patient = p.id", summed, summed
        case 5:
            inner = both.fill(f"select p.id, <P> as a, <P> as b from people p {join} {on} and <B> group by 1", 2)
            source, writer, keys = f"people p join ({inner}) x using (id)", summed, summed
        case 6:
            tests = [
                both.fill("exists (select 1 from visits v where v.patient = p.id and <B>)", 2),
                visits.fill("p.id not in (select v.patient from visits v where <B>)", 2),
            ]
            number = visits.fill("(select <P> from visits v where v.patient = p.id and <B>)", 2)
            writer = keys = Writer(rng, [*of_people[0], number, number], *of_people[1:3], tests)
    grouping = [keys.fill(rng.choice(["<B>", "<T>", "<N>", "<D>"]), 2) for _ in range(rng.randrange(3))]
    outputs = grouping + [writer.fill(rng.choice(metrics)) for _ in range(rng.randrange(1, 4))]
    text = f"select {', '.join(f'{output} as c{at}' for at, output in enumerate(outputs))} from {source}"
    if rng.random() < 0.6:
        text += writer.fill(" where <B>")
    if grouping:
        text += " group by " + ", ".join(str(at + 1) for at in range(len(grouping)))
        if rng.random() < 0.3:
            text += " having count(*) > 3"
        ways = ["", " desc", " nulls first"]
        text += " order by " + ", ".join(f"c{at}{rng.choice(ways)}" for at in range(len(grouping)))
        text += f" limit {rng.choice([3, 40])} offset {rng.choice([0, 0, 2])}"
    return text


def as_json(value: object) -> object:
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float | decimal.Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def cases(folder: pathlib.Path, seed: int, count: int, people: int = 3000) -> list[dict[str, object]]:
    rng = random.Random(seed)
    write_tables(folder, rng, people)
    database = duckdb.connect(config={"threads": 1})
    for name, columns in TYPES.items():
        database.execute(f"create table {name} ({columns}); copy {name} from '{folder / name}.csv' (header)")
    written = (pathlib.Path(__file__).parent.parent / "cases/sql.txt").read_text().strip().split("\n\n")[1:]
    found: list[dict[str, object]] = []
    for text in written + [statement(rng) for _ in range(count)]:
        rows = database.execute(text).fetchall()
        found.append({"sql": text, "rows": [list(map(as_json, row)) for row in rows]})
    return found


if __name__ == "__main__":
    print(json.dumps(cases(pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))))
