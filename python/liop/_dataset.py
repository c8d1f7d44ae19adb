"""The questions that a dataset can be asked."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ._answer import Answer, warn_of_sites
from ._border import Json, Logic, Session, dumps, listed, warn, written
from ._description import Description
from ._models import Curves, Fit
from ._results import table_of
from ._tables import Histogram, Table, Table1
from .errors import LiopWarning, UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    """What every question takes."""

    #: The privacy budget to spend on a private dataset.
    epsilon: float
    #: Ask the steward for the whole answer, with the cells that would be withheld.
    review: bool
    #: Have each site prove that its answer is the true result over its committed table.
    prove: bool
    #: If the answer waits for the steward, go on asking until it is released or refused.
    wait: bool
    #: The same question under the same name gets its first outcome, and is charged once.
    request_id: str


class Dataset:
    """A dataset at one site or pooled over several. `Client.dataset` makes one.

    Each question takes `epsilon`, `review`, `prove`, `wait` and `request_id`; see `Options`.
    """

    def __init__(self, session: Session, target: Json) -> None:
        self._session = session
        self._target = target
        self.name: str = target["dataset"]

    def describe(self) -> Description:
        """Its columns, sites and rules, and the budget that you have left. This is free."""
        request = {"describe": {"target": self._target}}
        report = self._session.ask(request, f"Looking for {self.name}").report
        warn_of_sites(report, {it["peer"]: it["error"]["message"] for it in report["missing"]})
        return Description(report["sites"])

    def sql(
        self, text: str, inputs: Mapping[str, Any] | None = None, **options: "Unpack[Options]"
    ) -> Table:
        """Runs a SELECT of aggregates. `inputs` are the values of its parameters."""
        return Table._of(self._ask({"logic": {"sql": text}, "inputs": inputs or {}}, options))

    def run(
        self,
        logic: Logic,
        inputs: Mapping[str, Any] | None = None,
        *,
        columns: str | Iterable[str] | None = None,
        bounds: Mapping[str, Sequence[float]] | None = None,
        encoding: Literal["jsonl", "columns"] = "jsonl",
        **options: "Unpack[Options]",
    ) -> Table:
        """Runs a plan, JavaScript, WebAssembly or SQL. `.result` has its value as it was returned.

        Args:
            logic: Code as text, a module as bytes, or a file as a `pathlib.Path`.
            inputs: Values that the logic sees by name.
            columns: The columns that the logic gets, and pays for.
            bounds: On a private dataset, `(low, high)` of each output of logic that is no plan.
            encoding: How a WebAssembly module gets its rows.
        """
        query = {
            "logic": written(logic),
            "inputs": inputs or {},
            "columns": None if columns is None else listed(columns),
            "bounds": bounds or {},
            "encoding": encoding,
        }
        return table_of(self._ask(query, options))

    def histogram(
        self,
        column: str,
        edges: Iterable[float],
        *,
        by: str | None = None,
        **options: "Unpack[Options]",
    ) -> Histogram:
        """Counts a column's values between `edges`, in each group of the column `by`."""
        groups = "" if by is None else f".groupBy({{ group: r => r[{dumps(by)}] }})"
        bins = f"histogram(r => r[{dumps(column)}], {dumps(_numbers(edges))})"
        plan = f"return table{groups}.aggregate({{ {dumps(column)}: {bins} }})"
        return Histogram._of(self._ask({"logic": {"text": plan}}, options))

    def fit(
        self,
        formula: str,
        family: Literal["gaussian", "binomial", "poisson"] = "gaussian",
        *,
        where: str | None = None,
        weights: str | None = None,
        robust: bool = False,
        meta: bool = False,
        ties: Literal["efron", "breslow"] = "efron",
        **options: "Unpack[Options]",
    ) -> Fit:
        """Fits a model by formula, as in R. With `Surv(time, event)` on the left it is Cox's.

        Args:
            where: A condition in SQL that chooses the rows.
            weights: A column or an expression that weighs each row.
            robust: Give robust standard errors.
            meta: Fit each site by itself, and combine those fits. It implies `all_sites`.
            ties: How a Cox model treats events at the same time.
        """
        fit = {
            "formula": formula,
            "family": family,
            "where": where,
            "weights": weights,
            "robust": robust,
            "meta": meta,
            "ties": ties,
        }
        target = {**self._target, "all_sites": True} if meta else self._target
        return Fit(Dataset(self._session, target)._ask({"logic": {"fit": fit}}, options), formula)

    def survival(
        self,
        formula: str,
        at: float | Iterable[float] = (),
        *,
        where: str | None = None,
        **options: "Unpack[Options]",
    ) -> Curves:
        """Kaplan-Meier curves and the log-rank test, such as for `Surv(time, event) ~ arm`.

        Args:
            at: The times at which to give each curve. The default is about six round ones.
            where: A condition in SQL that chooses the rows.
        """
        curves = {"formula": formula, "at": _numbers(at), "where": where}
        return Curves(self._ask({"logic": {"survival": curves}}, options), formula)

    def table1(
        self,
        by: str | None = None,
        columns: str | Iterable[str] | None = None,
        *,
        categorical: str | Iterable[str] = (),
        continuous: str | Iterable[str] = (),
        where: str | None = None,
        **options: "Unpack[Options]",
    ) -> Table1:
        """The first table of a paper: each column by group, with the usual tests.

        Args:
            by: A column, or a condition in SQL, that makes the groups.
            columns: The columns to describe, and to pay for. The default is all that can be.
            categorical: Columns of numbers to count by level.
            continuous: Columns of numbers to average, however few their levels.
            where: A condition in SQL that chooses the rows.
        """
        table = {
            "by": by,
            "columns": None if columns is None else listed(columns),
            "categorical": listed(categorical),
            "continuous": listed(continuous),
            "where": where,
        }
        return Table1._of(self._ask({"logic": {"table1": table}}, options))

    def call(
        self, tool: str, inputs: Mapping[str, Any] | None = None, *, wait: bool = False
    ) -> Table:
        """Calls a tool that the steward has published."""
        call = {"target": self._target, "tool": tool, "inputs": inputs or {}, "wait": wait}
        return table_of(self._send({"call": call}))

    def __repr__(self) -> str:
        return f"<liop.Dataset {self.name!r}>"

    def _ask(self, query: Json, options: Options) -> Answer:
        if unknown := options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise UsageError(f"there is no argument `{min(unknown)}`; the options are {known}")
        query = {**query, **options}
        wait = query.pop("wait", False)
        return self._send({"ask": {"target": self._target, "query": query, "wait": wait}})

    def _send(self, request: Json) -> Answer:
        reply = self._session.ask(request, f"Asking {self.name}")
        answer = Answer(reply, self._session.home)
        # What is logged beside a missing site is of that site, which gets its own warning.
        for text in [] if answer.missing else reply.logged:
            warn(text, LiopWarning)
        answer.warn()
        return answer


def _numbers(given: Any) -> list[Any]:
    """One number or several. R passes a vector of one as a number."""
    return [given] if isinstance(given, Real) else list(given)
