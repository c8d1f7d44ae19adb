"""What a dataset's sites say of it."""

import pandas as pd

from ._border import Json
from ._tables import as_html, as_text


class Description:
    """A dataset's columns, sites, rules and tools."""

    def __init__(self, sites: list[Json]) -> None:
        #: Each site's own description, as `liop describe --json` gives it.
        self.manifests = sorted(sites, key=lambda site: site["site"])

    @property
    def columns(self) -> pd.DataFrame:
        """A row for each column, with the fewest queries that you have left on it at any site."""
        found: dict[str, list[Json]] = {}
        for site in self.manifests:
            left = (site["budget"] or {}).get("columns", {})
            for column in site["columns"]:
                found.setdefault(column["name"], []).append(
                    {**column, "queries_left": left.get(column["name"])}
                )
        rows = [_merged(name, versions) for name, versions in found.items()]
        return pd.DataFrame(rows).dropna(axis="columns", how="all")

    @property
    def sites(self) -> pd.DataFrame:
        """A row for each site, with the privacy budget that you have left on a private one."""
        rows = []
        for site in self.manifests:
            budget = site["budget"] or {}
            rows.append(
                {
                    "site": site["site"],
                    "mode": site["mode"],
                    "approximate_rows": site["approximate_rows"],
                    "trusted": budget.get("trusted", False),
                    "epsilon_left": budget.get("epsilon"),
                    "peer": site["peer"],
                }
            )
        return pd.DataFrame(rows)

    @property
    def rules(self) -> list[str]:
        """The rules in words. One that several sites have is given once."""
        return list(dict.fromkeys(rule for site in self.manifests for rule in site["rules"]))

    @property
    def tools(self) -> pd.DataFrame:
        """A row for each tool at each site."""
        rows = [{"site": it["site"], **tool} for it in self.manifests for tool in it["tools"]]
        return pd.DataFrame(rows, columns=["site", "name", "description", "input", "epsilon"])

    def _footer(self) -> list[str]:
        lines = []
        for site in self.manifests:
            rows = f", {site['approximate_rows']}+ rows" if site["approximate_rows"] else ""
            said = site.get("budget_error", {}).get("message") or site["description"]
            lines.append(f"{site['site']} ({site['mode']}{rows}){': ' if said else ''}{said}")
        return lines

    def __repr__(self) -> str:
        return as_text(self.columns.fillna("").to_string(index=False), self._footer())

    def _repr_html_(self) -> str:
        return as_html(self.columns.fillna(""), self._footer())


def _merged(name: str, versions: list[Json]) -> Json:
    """One column's row, from what each site that has it says."""
    left = [it["queries_left"] for it in versions if it["queries_left"] is not None]
    levels = [level for it in versions for level in it.get("levels") or it["categories"] or []]
    return {
        "column": name,
        "type": " or ".join(dict.fromkeys(it["type"] for it in versions)),
        "tier": " or ".join(dict.fromkeys(it["tier"] for it in versions)),
        "queries_left": min(left, default=None),
        "levels": list(dict.fromkeys(levels)) or None,
        "bounds": next((it["bounds"] for it in versions if it["bounds"]), None),
        "description": next((it["description"] for it in versions if "description" in it), None),
    }
