"""What checking ten million records in Highwater's own format costs."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from runs import Runner, markdown

RECORDS = 10_000_000
GENERATOR = ["cargo", "run", "--quiet", "--release", "--package=highwater-history", "--example", "generate", "--"]
SHAPES = {
    "As a run writes it": "",
    "A tenth lost, duplicated or reordered": "anomalous",
    "Scattered values, and offsets above 2^62 with gaps": "sparse",
    "Sorted keys, one record a poll, no probes": "foreign",
    "All three": "anomalous sparse foreign",
}


def section(runner: Runner) -> str:
    runner.folder.mkdir(parents=True, exist_ok=True)
    rows = [
        [name, f"{records:,}", *measure(runner, records, shape)]
        for name, shape in SHAPES.items()
        for records in (RECORDS // 10, RECORDS)
    ]
    method = (
        "`highwater check` on histories from `history/examples/generate.rs`: three producers, two consumers, probes, "
        "a killed leader and a lost record every 10,000 records, and a final read of three replicas.\n"
        "Time and peak resident memory are the whole process's, with the file in the page cache if it fits.\n\n"
    )
    return method + markdown(["History", "Records", "File", "Time", "CPU time", "Peak memory"], rows)


def measure(runner: Runner, records: int, shape: str) -> list[str]:
    with tempfile.TemporaryDirectory(dir=runner.folder) as folder:
        history, output = Path(folder, "history.jsonl"), Path(folder, "result.json")
        with history.open("wb") as file:
            subprocess.run([*GENERATOR, str(records), *shape.split()], stdout=file, check=True)
            os.fsync(file.fileno())
        with output.open("wb") as file:
            started = time.monotonic()
            process = subprocess.Popen([runner.binary, "check", history, "--json"], stdout=file)
            _, _, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - started
        result = json.loads(output.read_text() or "{}")
        found = (result.get("verdict"), result.get("counts", {}).get("sent"))
        expected = ("violation" if "anomalous" in shape else "pass", records)
        if found != expected:
            raise SystemExit(f"the history of shape {shape!r} gave {found} as verdict and records, not {expected}")
        return [
            f"{history.stat().st_size / 2**20:,.0f} MiB",
            f"{seconds:.1f} s",
            f"{usage.ru_utime + usage.ru_stime:.1f} s",
            f"{usage.ru_maxrss / 2**10:,.0f} MiB",
        ]
