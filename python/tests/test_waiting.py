"""Reviews, Ctrl-C, threads and forks."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from world import World

import liop

TOP = "return table.aggregate({ top: max(r => r.chol) })"
WAITER = f"""
import sys, liop
dataset = liop.connect(peer=sys.argv[1], home=sys.argv[2]).dataset("d")
try:
    dataset.run("{TOP}", review=True, wait=True)
except KeyboardInterrupt:
    print(dataset.run("return table.aggregate({{ n: count() }})").result)
"""


def test_an_answer_waits_for_the_steward_while_other_threads_go_on(world: World) -> None:
    dataset = world.dataset()
    with pytest.raises(liop.ApprovalRequired, match="wait=True") as held:
        dataset.run(TOP, review=True)
    assert held.value.id
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(dataset.run, TOP, review=True, wait=True)
        assert dataset.run("return table.aggregate({ n: count() })").result == {"n": 300}
        assert not waiting.done()
        world.run("one", "approve", held.value.id)
        assert waiting.result().result == {"top": 299.5}


def test_a_wait_shows_progress_and_ctrl_c_ends_only_the_wait(world: World) -> None:
    command = [sys.executable, "-c", WAITER, world.serve("one"), str(world.folder / "agent")]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, cwd=world.folder) as child:
        assert child.stdout and child.stderr
        told = []
        for line in child.stderr:
            told.append(line)
            if line.startswith("Asking d: ") and "liop approve" in "".join(told):
                break
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == "{'n': 300}\n", told


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_told_to_connect_again_and_can(world: World) -> None:
    address = world.serve("one")
    dataset = liop.connect(peer=address, home=world.folder / "agent").dataset("d")
    dataset.describe()
    child = os.fork()
    if child == 0:
        status = 1
        try:
            with pytest.raises(liop.UsageError, match="fork"):
                dataset.describe()
            dataset = liop.connect(peer=address, home=world.folder / "agent").dataset("d")
            status = 0 if len(dataset.describe().columns) == 3 else 1
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert len(dataset.describe().columns) == 3
