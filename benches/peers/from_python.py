"""Times one query from the Python package for each line on stdin, up to a finished DataFrame."""

import sys
import time

import liop

home, address, code = sys.argv[1:]
dataset = liop.connect(peer=address, home=home).dataset("d")
for turn, _ in enumerate(sys.stdin):
    start = time.perf_counter()
    # A repeat would be answered from the record.
    table = dataset.run(code, {"python_turn": turn})
    milliseconds = (time.perf_counter() - start) * 1000
    rows = len(table)
    # Or it would be freed within the next turn's time, as Rust's answer is not.
    del table
    print(milliseconds, rows, flush=True)
