"""Replaying and shrinking a failing run of each planted bug."""

import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from random_runs import BUGS
from runs import Runner, markdown, page

TRIES = 10

METHOD = f"""
Each row starts from `highwater run --bug NAME --time 60s --seed 1`, and gives it to `highwater replay` and
`highwater shrink` with their defaults. The shrunk `scenario.toml` is then run {TRIES} times as it stands.
"""


def highwater(runner: Runner, out: Path, *arguments: str | Path) -> dict[str, Any]:
    shutil.rmtree(out, ignore_errors=True)
    command = [runner.binary, *arguments, "--json", "--out", out]
    result: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    return result


def row(runner: Runner, target: str, bug: str) -> list[str]:
    folder = runner.folder / f"shrinking-{target}-{bug}"
    highwater(runner, folder / "run", "run", "--target", target, "--bug", bug, "--time", "60s", "--seed", "1")
    replay = highwater(runner, folder / "replay", "replay", folder / "run")["replay"]
    started = time.monotonic()
    shrink = highwater(runner, folder / "shrunk", "shrink", folder / "run")["shrink"]
    seconds = time.monotonic() - started
    wanted = {**shrink["finding"], "permitted": False}
    again = (highwater(runner, folder / "again", "run", folder / "shrunk/scenario.toml") for _ in range(TRIES))
    failed = sum(any(wanted.items() <= finding.items() for finding in result["findings"]) for result in again)
    recurred = "exactly" if replay["exact"] else f"on try {replay['tries']}"
    return [
        f"`{bug}`",
        f"`{target}`",
        recurred if replay["recurred"] else f"not in {replay['tries']} tries",
        f"{shrink['faults_before']} to {shrink['faults']}",
        f"{seconds:.1f} s, {shrink['runs']} runs",
        f"{failed} of {TRIES}",
    ]


def table(runner: Runner) -> str:
    header = ["`--bug`", "Target", "Replays", "Faults", "Shrinking took", "The shrunk scenario fails"]
    rows = [
        row(runner, target, bug) for target in ("sim", "bundled") for bug in BUGS if runner.only in f"{target} {bug}"
    ]
    return page("Replay and shrinking", "shrinking", markdown(header, rows) + METHOD)
