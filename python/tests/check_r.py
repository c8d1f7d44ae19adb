"""The page's example in R. It needs Rscript with reticulate, so pytest runs it only by name."""

import os
import re
import subprocess
import sys

from demo import DOCS, running_demo


def test_the_example_in_r_prints_what_it_shows() -> None:
    (example,) = re.findall(r"```r\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)
    with running_demo() as demo:
        environment = {**os.environ, "LIOP_HOME": demo.home, "RETICULATE_PYTHON": sys.executable}
        printed = subprocess.check_output(
            ["Rscript", "-"], input=example, text=True, env=environment
        )
    shown = re.findall(r"^#> (.*)", example, re.MULTILINE)
    assert shown
    assert [line.rstrip() for line in printed.splitlines()] == shown
