"""Text from a table or a peer stays text, in a terminal and in a notebook."""

import html
import unicodedata
from collections.abc import Iterable

# Control characters, and those that hide text or change its direction.
_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """`text`, with all that could steer a terminal spelled out. Its line breaks stay."""
    return "".join(
        ascii(c)[1:-1] if c != "\n" and unicodedata.category(c) in _UNSEEN else c for c in text
    )


def line(text: str) -> str:
    """Like `printable`, for text that must not pass for several lines."""
    return printable(text).replace("\n", " ")


def small_print(lines: Iterable[str]) -> str:
    """HTML for the lines under a table. Its classes keep MathJax from reading them as TeX."""
    body = "<br>".join(html.escape(line(text)) for text in lines)
    return f'<p class="tex2jax_ignore mathjax_ignore"><small>{body}</small></p>'
