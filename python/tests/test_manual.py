"""The tutorial and the package's page, run on the demo, must print what they show."""

import doctest
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
import pytest
from demo import DOCS, REWRITE, Demo, running_demo, steady
from nbclient import NotebookClient

PLOT = "survival.png"
# A command goes on while its line ends with a backslash. All up to the next is its output.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)


@pytest.fixture
def demo(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Demo]:
    with running_demo() as demo:
        monkeypatch.setenv("LIOP_HOME", demo.home)
        monkeypatch.chdir(tmp_path)
        yield demo


def shell(command: str) -> str:
    script = f'set -eo pipefail; liop() {{ "$LIOP" "$@"; }}; {command}'
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    ran = subprocess.run(["bash", "-c", script], text=True, check=False, **pipes)
    assert ran.returncode == 0, f"{command}\n{ran.stdout}"
    return steady(ran.stdout)


def test_the_commands_that_the_demo_prints_work(demo: Demo) -> None:
    commands = re.findall(r"^  (liop .*)", demo.greeting, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        assert shell(command)


def test_the_tutorial_prints_what_it_shows(demo: Demo) -> None:
    def answered(found: re.Match[str]) -> str:
        is_the_demo = found[1] == "liop demo --keep"
        output = steady(f"...\n{demo.greeting}") if is_the_demo else shell(found[1])
        return f"$ {found[1]}\n{output}"

    page = DOCS / "tutorial.md"
    fresh, commands = COMMAND.subn(answered, page.read_text())
    if REWRITE:
        page.write_text(fresh)
        shutil.copy(PLOT, DOCS / PLOT)
    assert commands > 5
    assert fresh == page.read_text()
    assert Path(PLOT).read_bytes().startswith(b"\x89PNG")


def test_the_notebook_gives_the_outputs_that_it_holds(demo: Demo) -> None:
    def outputs(notebook: Any) -> list[Any]:
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        shown = [output for cell in cells for output in cell.outputs]
        return [
            (it.get("text") or it.data["text/plain"], sorted(it.get("data", []))) for it in shown
        ]

    notebooks: Any = nbformat
    path = DOCS / "tutorial.ipynb"
    fresh = notebooks.read(path, as_version=4)
    environment = {key: value for key, value in os.environ.items() if key != "MPLBACKEND"}
    NotebookClient(fresh, record_timing=False, coalesce_streams=True).execute(env=environment)
    for cell in fresh.cells:
        for output in cell.get("outputs", []):
            if "text" in output:
                output.text = steady(output.text)
        if "outputs" in cell:
            cell.outputs = [it for it in cell.outputs if it.get("text", "data").strip()]
    if REWRITE:
        notebooks.write(fresh, path)
    assert outputs(fresh) == outputs(notebooks.read(path, as_version=4))
    assert sum("image/png" in kinds for _, kinds in outputs(fresh)) == 3


@pytest.mark.filterwarnings("ignore::liop.LiopWarning")
def test_the_packages_page_prints_what_it_shows(demo: Demo) -> None:
    blocks = re.findall(r"```pycon\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "python.md", None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    failed, attempted = runner.run(examples)
    assert attempted > 5
    assert failed == 0
