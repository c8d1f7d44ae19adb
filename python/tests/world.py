"""Real nodes on loopback. `$LIOP` names a program with the feature `node` to run them."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import liop


class World:
    """A folder, in which programs run until the test ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = os.environ["LIOP"]
        self.processes: dict[str, subprocess.Popen[str]] = {}
        self._running = ExitStack()

    def run(self, home: str | Path, *words: str) -> Any:
        command = [self.program, "--json", "--home", str(self.folder / home), *words]
        ran = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, check=False)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return json.loads(ran.stdout)

    def start(self, home: str, *words: str) -> Any:
        """Gives what the program prints once it is ready."""
        command = [self.program, "--json", "--home", str(self.folder / home), *words]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=self.folder)
        self._running.enter_context(process)
        self._running.callback(process.terminate)
        self.processes[home] = process
        assert process.stdout
        ready = json.loads(process.stdout.readline())
        assert "error" not in ready, ready
        return ready

    def serve(self, site: str, rules: str = "", *words: str) -> str:
        """Serves 300 patients as `d`, of whom 3 are in the ward `tiny`. Gives the address."""
        wards = ["tiny"] * 3 + ["east", "west", "<b>$x$"] * 99
        rows = [f"{20 + at % 60},{at * 7919 % 200 + 100.5},{it}" for at, it in enumerate(wards)]
        (self.folder / "d.csv").write_text("\n".join(["age,chol,ward", *rows]))
        agent = liop.connect(home=self.folder / "agent").peer_id
        (self.folder / f"{site}.toml").write_text(
            f"[node]\nsite = '{site}'\nlisten = ['/ip4/127.0.0.1/tcp/0']\n"
            f"[[dataset]]\nname = 'd'\npath = 'd.csv'\nallow = ['{agent}']\n"
            f"one_row_per_person = true\n{rules}"
        )
        return str(self.start(site, "serve", "--config", f"{site}.toml", *words)["addresses"][0])

    def dataset(self, rules: str = "") -> liop.Dataset:
        return liop.connect(peer=self.serve("one", rules), home=self.folder / "agent").dataset("d")

    def stop(self) -> None:
        self._running.close()
