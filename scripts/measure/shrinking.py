"""Replaying and shrinking a failing run of each planted bug."""

import time
from dataclasses import replace

from random_runs import BUGS
from runs import Runner, markdown, page

TRIES = 10

METHOD = f"""
Each row starts from `highwater run --bug NAME --time 60s --seed 1`, and gives it to `highwater replay` and
`highwater shrink` with their defaults. The shrunk `scenario.toml` is then run {TRIES} times as it stands.
"""


def row(runner: Runner, target: str, bug: str) -> list[str]:
    name = f"shrinking-{target}-{bug}"
    run, shrunk = (runner.folder / name / part for part in ("run", "shrunk/scenario.toml"))
    runner.result(f"{name}/run", "run", "--target", target, "--bug", bug, "--time", "60s", "--seed", "1")
    replay = runner.result(f"{name}/replay", "replay", run)["replay"]
    started = time.monotonic()
    shrink = runner.result(f"{name}/shrunk", "shrink", run)["shrink"]
    seconds = time.monotonic() - started
    wanted = {**shrink["finding"], "permitted": False}
    again = (runner.result(f"{name}/again-{attempt}", "run", shrunk) for attempt in range(TRIES))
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
    # A shrink that was kept would take no time.
    runner = replace(runner, resume=False)
    header = ["`--bug`", "Target", "Replays", "Faults", "Shrinking took", "The shrunk scenario fails"]
    rows = [
        row(runner, target, bug) for target in ("sim", "bundled") for bug in BUGS if runner.only in f"{target} {bug}"
    ]
    return page("Replay and shrinking", "shrinking", markdown(header, rows) + METHOD)
