"""What `highwater check` costs, on histories that the project generates."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import checker_native
from runs import Runner, markdown, page

GENERATOR = ["cargo", "run", "--quiet", "--release", "--package=highwater-checker", "--example", "generate_edn", "--"]
SIZES = (100_000, 1_000_000)
REPEATS = 5
SHAPES = {
    "Correct": "",
    "A tenth of the records anomalous": "anomalous",
    "One cycle through nearly every operation": "tangled",
}


@dataclass(order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: float


def table(runner: Runner) -> str:
    runner.folder.mkdir(parents=True, exist_ok=True)
    rows = [row for name, shape in SHAPES.items() if runner.only in shape for row in measure(runner, name, shape)]
    header = ["History", "Operations", "File", "Time", "CPU time", "Peak memory", "`gzip -6`", "Share of gzip's time"]
    method = (
        "`highwater check` on histories from `checker/examples/generate_edn`: ten clients, transactions of one to four "
        "sends and polls, aborts, unknown outcomes, and final polls of every key by every client.\n"
        f"Each figure is the whole process's, in the median of {REPEATS} runs with the file in the page cache. "
        "In brackets is the growth with ten times the operations.\n"
        "`gzip -6` on the same file, run once, is a yardstick that carries over to other machines.\n\n"
    )
    body = f"## Jepsen's histories\n\n{method}{markdown(header, rows)}"
    if not runner.only:
        body += f"\n## Highwater's own histories\n\n{checker_native.section(runner)}"
    return page("Checker speed", "checker", body)


def measure(runner: Runner, name: str, shape: str) -> list[list[str]]:
    rows: list[list[str]] = []
    smallest = None
    for operations in SIZES:
        with tempfile.TemporaryDirectory(dir=runner.folder) as folder:
            history, output = Path(folder, "history.edn"), Path(folder, "output")
            cost([*GENERATOR, str(operations), *shape.split()], history)
            gzip = cost(["gzip", "-6", "-c", history], output)
            check = sorted(cost([runner.binary, "check", history, "--json"], output) for _ in range(REPEATS))
            verify(output, shape, operations)
            size = history.stat().st_size
        median = check[REPEATS // 2]
        slower = f" ({median.seconds / smallest.seconds:.1f}x)" if smallest else ""
        larger = f" ({median.mebibytes / smallest.mebibytes:.1f}x)" if smallest else ""
        smallest = smallest or median
        rows.append(
            [
                name,
                f"{operations:,}",
                f"{size / 2**20:,.0f} MiB",
                f"{median.seconds:.3f} s{slower}",
                f"{median.cpu_seconds:.3f} s",
                f"{median.mebibytes:,.0f} MiB{larger}",
                f"{gzip.seconds:.2f} s",
                f"{median.seconds / gzip.seconds:.3f}",
            ]
        )
    return rows


def cost(command: Sequence[str | Path], output: Path) -> Cost:
    with output.open("wb") as file:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        os.fsync(file.fileno())
    # Exit code 1 is a violation.
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{command[0]} failed")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**10)


def verify(output: Path, shape: str, operations: int) -> None:
    """A quick wrong answer must not make the table."""
    result = json.loads(output.read_text())
    expected = "violation" if shape == "anomalous" else "pass"
    if result["verdict"] != expected or result["imported"]["operations"] < operations:
        raise SystemExit(f"the history of shape {shape!r} gave {result['verdict']} on {result['imported']}")
