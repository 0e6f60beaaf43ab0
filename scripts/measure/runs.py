"""Makes runs, several at a time, and keeps what each one showed."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

USAGE_ERROR = 2
COMPARED_KAFKA = "kafka:4.1.2"
"""The release that the bundled broker copies. Tables check that the two agree."""


@dataclass
class Run:
    exit_code: int
    wall_seconds: float
    result: dict[str, Any]
    ready_seconds: float
    """From the start until the topic exists, with every replica in sync."""
    faulty_seconds: float
    """From the first fault until the last is healed."""

    @property
    def verdict(self) -> str:
        return str(self.result.get("verdict", "error"))

    def count(self, name: str) -> int:
        return int(self.result.get("counts", {}).get(name, 0))

    def found(self, kind: str, permitted: bool) -> bool:
        findings = self.result.get("findings", [])
        return any(finding["kind"] == kind and finding["permitted"] == permitted for finding in findings)


@dataclass
class Runner:
    binary: Path
    folder: Path
    resume: bool
    only: str
    failures: list[str] = field(default_factory=list)

    def expect(self, holds: bool, failure: str) -> None:
        """A failure still lets the table be written, and makes the exit code 1."""
        if not holds:
            self.failures.append(failure)

    def expect_alike(self, subject: str, kafka: Mapping[str, object], reference: Mapping[str, object]) -> None:
        """Kafka must show all that the reference does: a target whose outcomes the tests assert."""
        for key, value in reference.items():
            found = kafka.get(key)
            self.expect(found == value, f"{subject} on {COMPARED_KAFKA}: {key} is {found!r}, not {value!r}")

    def run_seeds(self, target: str, flags: str, seeds: Iterable[int]) -> list[Run]:
        return self.run_rows(target, [(flags, seeds)])[0]

    def run_rows(self, target: str, rows: Iterable[tuple[str, Iterable[int]]]) -> list[list[Run]]:
        """Each row is flags and their seeds. `target` is the value of --target, and may carry flags of its own."""
        # A JVM cluster needs a core to itself; the bundled one mostly waits.
        jobs = (os.cpu_count() or 1) * (2 if target.startswith("bundled") else 1)
        with ThreadPoolExecutor(jobs) as pool:
            started = [
                [pool.submit(self.run, f"{flags} --target {target} --seed {seed}") for seed in seeds]
                if self.only in f"{target} {flags}"
                else []
                for flags, seeds in rows
            ]
            return [[run.result() for run in row] for row in started]

    def run_each(self, rows: Iterable[tuple[str, str]]) -> list[list[Run]]:
        """Each row is a target and flags, and has seed 1. A row that `only` leaves out has no run."""
        with ThreadPoolExecutor(os.cpu_count() or 1) as pool:
            return list(pool.map(lambda row: self.run_seeds(row[0], row[1], [1]), rows))

    def folder_of(self, arguments: str, verb: str = "run") -> Path:
        return self.folder / re.sub(r"[^\w.]+", "-", f"{verb} {arguments}").strip("-")

    def run(self, arguments: str, verb: str = "run") -> Run:
        out = self.folder_of(arguments, verb)
        kept = out / "measured.json"
        if self.resume and kept.exists():
            return Run(**json.loads(kept.read_text()))
        shutil.rmtree(out, ignore_errors=True)
        command = [str(self.binary), verb, *shlex.split(arguments), "--json", "--out", str(out)]
        started = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        wall_seconds = time.monotonic() - started
        history = out / "history.jsonl"
        run = Run(done.returncode, wall_seconds, json.loads(done.stdout or "{}"), *phases(history))
        if run.verdict == "pass" and run.result.get("simulated"):
            shutil.rmtree(out)
        else:
            outcome = run.verdict if run.result else done.stderr.strip()
            sys.stderr.write(f"{arguments.strip()}: {outcome} in {wall_seconds:.1f} s\n")
        out.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(asdict(run)))
        return run

    def result(self, name: str, *arguments: str | Path) -> dict[str, Any]:
        """What a command prints with --json. Its --out is the folder of this name."""
        out = self.folder / name
        kept = out.with_name(f"{out.name}.json")
        if not (self.resume and kept.exists()):
            shutil.rmtree(out, ignore_errors=True)
            done = subprocess.run([self.binary, *arguments, "--json", "--out", out], capture_output=True, check=False)
            if done.returncode == USAGE_ERROR:
                sys.exit(f"{name}: {done.stderr.decode()}")
            kept.write_bytes(done.stdout)
        result: dict[str, Any] = json.loads(kept.read_text())
        return result


def phases(history: Path) -> tuple[float, float]:
    text = history.read_text() if history.exists() else ""

    def seconds(event: str) -> list[float]:
        return [int(stamp) / 1e9 for stamp in re.findall(rf'{{"t":(\d+),"type":"{event}"', text)] or [0.0]

    return seconds("recovered")[0], seconds("healed")[-1] - seconds("fault")[0]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page(title: str, name: str, body: str) -> str:
    machine = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}"
    return f"# {title}\n\nRegenerate with `python3 scripts/measure {name}`. Measured on {machine}.\n\n{body}"
