"""The harness itself: over an hour, over many runs, and on a busy machine."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runs import Runner, markdown, page

HOUR = "--time 1h --seed 1"
MINUTES = [1, 10, 20, 30, 40, 50, 59]
SHORT, SHORT_RUNS = "--time 0s --faults kill", 200
BUSY_RUNS = 20

METHOD = """
Memory is the resident size of the `highwater run` process, without the brokers. The short runs have a temporary folder of
their own, which also marks their processes. The busy runs share each core with a process that only spins.
"""


def tally(verdicts: Iterable[str]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())


def resident_mib(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def hour(runner: Runner) -> str:
    out = runner.folder / "soak-hour"
    shutil.rmtree(out, ignore_errors=True)
    command = [str(runner.binary), "run", *HOUR.split(), "--out", str(out)]
    started, sizes = time.monotonic(), []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        for minute in MINUTES:
            try:
                run.wait(started + minute * 60 - time.monotonic())
            except subprocess.TimeoutExpired:
                sizes.append(f"{resident_mib(run.pid):.0f} MiB at minute {minute}")
    result: dict[str, Any] = json.loads((out / "result.json").read_text())
    work = f"{result['counts']['sent']:,} records and {sum(result['faults'].values()):,} faults"
    return f"{result['verdict']}, with {work}. Memory: {', '.join(sizes)}"


def processes_with(variable: str) -> int:
    count = 0
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            count += variable.encode() in environment.read_bytes().split(b"\0")
        except OSError:
            continue
    return count


def many(runner: Runner) -> str:
    def verdict(seed: int, scratch: str) -> str:
        out = runner.folder / f"soak-short-{seed}"
        shutil.rmtree(out, ignore_errors=True)
        command = [str(runner.binary), "run", *SHORT.split(), "--seed", str(seed), "--json", "--out", str(out)]
        done = subprocess.run(command, capture_output=True, check=False, env={**os.environ, "TMPDIR": scratch})
        return str(json.loads(done.stdout or "{}").get("verdict", "error"))

    def mounts() -> set[str]:
        return set(Path("/proc/mounts").read_text().splitlines())

    with tempfile.TemporaryDirectory() as scratch:
        before = mounts()
        verdicts = [verdict(seed, scratch) for seed in range(1, SHORT_RUNS + 1)]
        files = [*Path(scratch).iterdir(), *runner.folder.glob("soak-short-*/nodes/*/data")]
        left = f"{processes_with(f'TMPDIR={scratch}')} processes, {len(mounts() - before)} mounts, {len(files)} files"
    return f"{tally(verdicts)}. Left behind: {left}"


def busy(runner: Runner) -> str:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count() or 1)]
    try:
        return tally(runner.run(f"--seed {seed}").verdict for seed in range(1, BUSY_RUNS + 1))
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def table(runner: Runner) -> str:
    trials = {
        f"`highwater run {HOUR}`": hour,
        f"`highwater run {SHORT}`, {SHORT_RUNS} in a row": many,
        f"`highwater run`, {BUSY_RUNS} on a busy machine": busy,
    }
    rows = [[name, trial(runner)] for name, trial in trials.items() if runner.only in name]
    return page("Soak", "soak", markdown(["Runs", "Outcome"], rows) + METHOD)
