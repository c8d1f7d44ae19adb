"""A running `liop demo --keep`, and outputs with all taken out that differs from run to run."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
#: With this set, the tutorial's tests write its outputs anew.
REWRITE = bool(os.environ.get("LIOP_REWRITE"))


@dataclass
class Demo:
    home: str
    #: What it printed after its story.
    greeting: str


@contextmanager
def running_demo() -> Iterator[Demo]:
    command = [os.environ["LIOP"], "demo", "--keep"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            printed = ""
            for line in process.stdout:
                printed += line
                if line.startswith("  liop approve"):
                    break
            home = re.search(r"export LIOP_HOME=(\S+)", printed)
            assert home, printed
            yield Demo(home[1], printed[printed.index("The mesh keeps running") :])
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert not Path(home[1]).parent.exists()


def steady(output: str) -> str:
    output = re.sub(r"\r[^\r\n]*(?=\r)|\r", "", output)
    output = re.sub(r"12D3KooW\w{44}", "12D3KooW...", output)
    output = re.sub(r"/\S*/liop-demo-\w+", "/tmp/liop-demo-XXXXXX", output)
    output = re.sub(r"^\S*ipykernel_\S+\.py:", "cell:", output, flags=re.MULTILINE)
    output = re.sub(r"\b[0-9a-f]{32,}\b", "...", output)
    output = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "...", output)
    output = re.sub(r" +$", "", output, flags=re.MULTILINE)
    # Sites are listed in the order of their PeerIDs, which are new each time.
    return re.sub(
        r"(?:^Verified answer from .*\n)+",
        lambda lines: "".join(sorted(lines[0].splitlines(keepends=True))),
        output,
        flags=re.MULTILINE,
    )
