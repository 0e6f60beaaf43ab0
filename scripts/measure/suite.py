"""How long the build, the tests and CI take."""

import json
import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from runs import Runner, markdown, page

BUILD = "cargo build --release --locked"
QUICK = "scripts/test --quick"
CI = ".ci/run"
METHOD = """
Each command runs once. The build starts from an empty folder, with the crates downloaded. The quick tests are built beforehand.
`.ci/run` gets a new clone and empty caches of crates, jars and linters, and installs only the system packages that are missing.
Its tiers of tests took these times, with all but `kafka` running beside `base`:

"""


def called(line: str) -> Callable[[IO[bytes]], int]:
    return lambda log: subprocess.call(["env", *line.split()], stdout=log, stderr=log)


def cold_build(log: IO[bytes]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        return called(f"CARGO_TARGET_DIR={scratch} {BUILD}")(log)


def cold_ci(log: IO[bytes]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ".", clone], check=True)
        caches = {name: f"{scratch}/{name}" for name in ("CARGO_HOME", "XDG_CACHE_HOME", "npm_config_cache")}
        environment = {**os.environ, **caches, "MAVEN_OPTS": f"-Dmaven.repo.local={scratch}/maven"}
        return subprocess.call([clone / ".ci/run"], stdout=log, stderr=log, env=environment)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def log_of(runner: Runner, name: str) -> Path:
    return runner.folder_of(name, "suite") / "output.log"


def row(runner: Runner, name: str, command: Callable[[IO[bytes]], int]) -> list[str]:
    log_file = log_of(runner, name)
    kept = log_file.with_name("measured.json")
    if not (runner.resume and kept.exists()):
        kept.parent.mkdir(parents=True, exist_ok=True)
        started, cpu_before = time.monotonic(), cpu_seconds()
        with log_file.open("wb") as log:
            code = command(log)
        kept.write_text(json.dumps([code, time.monotonic() - started, cpu_seconds() - cpu_before]))
    code, seconds, cpu = json.loads(kept.read_text())
    runner.expect(code == 0, f"{name}: see {log_file}")
    return [f"`{name}`", "passed" if code == 0 else "**failed**", duration(seconds), duration(cpu)]


def tiers(runner: Runner) -> str:
    log = log_of(runner, CI).read_text(errors="replace") if runner.only in CI else ""
    passed = re.findall(r"^  (\w+) +passed in (\d+) s$", log, re.MULTILINE)
    return markdown(["Tier", "Took"], [[f"`{tier}`", duration(int(seconds))] for tier, seconds in passed])


def table(runner: Runner) -> str:
    if runner.only in QUICK:
        subprocess.run(["scripts/test", "--no-run"], check=True)
    commands = {BUILD: cold_build, QUICK: called(QUICK), CI: cold_ci}
    rows = [row(runner, name, command) for name, command in commands.items() if runner.only in name]
    body = markdown(["Command", "Outcome", "Took", "CPU time"], rows) + METHOD + tiers(runner)
    return page("The build and the tests", "suite", body)
