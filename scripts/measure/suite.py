"""How long the tests and CI take, and whether they pass time after time."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import IO

from runs import Runner, markdown, page

ROUNDS = 10
CI_ROUNDS = 3
SUITES = ["scripts/test --quick", "JAVA_HOME=/nonexistent scripts/test", "scripts/test --all-tiers"]
METHOD = """
The rounds of a command follow each other, and each counts. The tests are built beforehand. Without Java, the `kafka` and
`docker` tiers are left out. `.ci/run` gets a new clone and empty caches of crates, jars and linters, and installs only the
system packages that are missing. Its rounds, like the rows, may come from different machines of this size.
"""


def tests(line: str) -> Callable[[IO[bytes]], int]:
    return lambda log: subprocess.call(["env", *line.split()], stdout=log, stderr=log)


def cold_ci(log: IO[bytes]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ".", clone], check=True)
        caches = {name: f"{scratch}/{name}" for name in ("CARGO_HOME", "XDG_CACHE_HOME", "npm_config_cache")}
        environment = {**os.environ, **caches, "MAVEN_OPTS": f"-Dmaven.repo.local={scratch}/maven"}
        return subprocess.call([clone / ".ci/run"], stdout=log, stderr=log, env=environment)


def row(runner: Runner, name: str, rounds: int, command: Callable[[IO[bytes]], int]) -> list[str]:
    folder = runner.folder / "suite" / name.split()[-1].strip(".-").replace("/", "-")
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = []
    for number in range(1, rounds + 1):
        kept = folder / f"{number}.json"
        if not (runner.resume and kept.exists()):
            started = time.monotonic()
            with kept.with_suffix(".log").open("wb") as log:
                code = command(log)
            kept.write_text(json.dumps([code, time.monotonic() - started]))
        outcomes.append(json.loads(kept.read_text()))
    codes, seconds = zip(*outcomes, strict=True)
    times = [f"{each:.0f} s" if each < 120 else f"{each / 60:.1f} min" for each in (median(seconds), max(seconds))]
    return [f"`{name}`", f"{codes.count(0)} of {rounds}", *times]


def table(runner: Runner) -> str:
    commands = [(line, ROUNDS, tests(line)) for line in SUITES]
    if any(runner.only in name for name, _, _ in commands):
        subprocess.run(["cargo", "test", "--release", "--workspace", "--locked", "--no-run"], check=True)
    rows = [row(runner, *each) for each in [*commands, (".ci/run", CI_ROUNDS, cold_ci)] if runner.only in each[0]]
    return page("The test suite", "suite", markdown(["Command", "Passed", "Median", "Slowest"], rows) + METHOD)
