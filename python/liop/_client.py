"""Connecting, finding datasets, and checking receipts."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from . import _native
from ._answer import Answer
from ._border import Logic, Reply, Session, StrPath, dumps, exception, listed, path, warn, written
from ._dataset import Dataset
from ._models import Curves, Fit
from ._receipt import Receipt
from ._results import result_of
from ._tables import Table
from .errors import MissingSiteWarning, UsageError

_LISTED = ["name", "site", "mode", "approximate_rows", "columns", "tools", "description", "peer"]


class Client:
    """An identity on a mesh. `connect` makes one. Threads may share it."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def peer_id(self) -> str:
        """What a steward must allow, and what `liop id` prints for the same home."""
        return self._session.peer_id

    @property
    def home(self) -> Path:
        """The folder with its key, the sites that it trusts and the addresses that it remembers."""
        return self._session.home

    def discover(self) -> pd.DataFrame:
        """A row for each dataset in reach, at each of its sites."""
        reply = self._session.ask({"discover": {}}, "Looking for datasets")
        for text in reply.logged:
            warn(text, MissingSiteWarning)
        listings = pd.DataFrame(reply.report["datasets"], columns=_LISTED)
        return listings.sort_values(["name", "site"], ignore_index=True)

    def dataset(
        self,
        name: str,
        *,
        all_sites: bool = False,
        site: str | Iterable[str] | None = None,
        allow_partial: bool = False,
    ) -> Dataset:
        """A dataset to ask. It is looked up when it is first asked.

        Args:
            all_sites: Pool the answers of every trusted site.
            site: Ask only this site, or pool these, by name or by PeerID.
            allow_partial: With `all_sites`, answer with a warning even if a site is missing.
        """
        sites = listed(site)
        if site is not None and not sites:
            raise UsageError("`site` is empty; name a site, or pass all_sites=True")
        if allow_partial and not all_sites:
            raise UsageError("allow_partial=True needs all_sites=True")
        target = {
            "dataset": name,
            "sites": sites,
            "all_sites": all_sites,
            "allow_partial": allow_partial,
        }
        return Dataset(self._session, target)

    def trust(
        self, dataset: str, *, add: str | Iterable[str] = (), remove: str | Iterable[str] = ()
    ) -> list[str]:
        """The PeerIDs of the sites that are trusted to serve a dataset, after those changes."""
        request = {"trust": {"dataset": dataset, "add": listed(add), "remove": listed(remove)}}
        return list(self._session.ask(request, "Reading the home").report["trusted"])

    def __repr__(self) -> str:
        return f"<liop.Client {self.peer_id}>"


def connect(
    bootstrap: str | Iterable[str] | None = None,
    *,
    peer: str | Iterable[str] | None = None,
    home: StrPath | None = None,
    remember: bool = False,
    token: Mapping[str, StrPath] | None = None,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
    tls_ca: StrPath | None = None,
    timeout: float = 300,
    progress: bool = True,
) -> Client:
    """Opens the command line's home, and makes its key if it has none. Nothing is dialled yet.

    Args:
        bootstrap: Nodes to look datasets up through. With no address, the remembered ones are used.
        peer: Nodes to go straight to.
        home: The home, if not `$LIOP_HOME` or the platform's data folder.
        remember: Keep these addresses and file names, for the command line too.
        token: By PeerID, the file with the OAuth access token to show to that node.
        tls_cert: This peer's certificate chain, for a node that asks for one.
        tls_key: Its private key.
        tls_ca: The roots to trust, if not the system's.
        timeout: How many seconds to wait for one site's answer, from 1 to 600.
        progress: Say on stderr what a long call waits for.
    """
    tls = {"cert": tls_cert, "key": tls_key, "ca": tls_ca}
    settings = {
        "home": None if home is None else path(home),
        "bootstrap": listed(bootstrap),
        "peer": listed(peer),
        "token": {node: path(file) for node, file in (token or {}).items()},
        "tls": {key: path(file) for key, file in tls.items() if file is not None},
        "remember": remember,
        "timeout": timeout,
    }
    return Client(Session(settings, progress=progress))


def verify(
    receipt: Receipt | StrPath,
    *,
    logic: Logic | None = None,
    signers: str | Iterable[str] | None = None,
) -> Table | Fit | Curves:
    """Checks a receipt or its file offline, and gives the result that it holds.

    Args:
        logic: Also check that it answers this SQL, JavaScript or WebAssembly.
        signers: Also check that just these PeerIDs signed it. Anyone can sign a receipt.

    Raises:
        BadReceipt: It does not verify.
    """
    expected = listed(signers)
    if signers is not None and not expected:
        raise UsageError("`signers` is empty, so it would check nothing; name each site's PeerID")
    request = {
        "receipt": {"text": receipt.text}
        if isinstance(receipt, Receipt)
        else {"file": path(receipt)},
        "logic": None if logic is None else written(logic),
        "signers": expected,
    }
    try:
        report, signed = _native.verify(dumps(request))
    except _native.Failure as failure:
        raise exception(failure) from None
    answer = Answer(Reply(json.loads(report), signed, []), None)
    answer.warn()
    return result_of(answer)
