"""The signed proof of which sites gave which answer to which logic."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from . import _native
from ._border import Json, StrPath, exception, path


@dataclass(frozen=True)
class Receipt:
    """A receipt that was checked. `liop.verify` and the command `liop verify` check it again."""

    #: The receipt as JSON.
    text: str = field(repr=False)
    #: The PeerID of each site that signed, by the name that the site gives itself.
    signers: dict[str, str]
    _home: Path | None = field(default=None, repr=False, compare=False)

    def save(self, file: StrPath) -> None:
        """Writes it to a file. If that fails, the error says where in the home it is kept."""
        try:
            _native.save(self.text, path(file), self._home)
        except _native.Failure as failure:
            raise exception(failure) from None

    def to_dict(self) -> Json:
        """The receipt's fields."""
        fields: Json = json.loads(self.text)
        return fields
