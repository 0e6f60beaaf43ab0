"""Highwater at --rate max against kcat, on the same cluster with the same settings."""

import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from runs import Runner, markdown, page

TRIES = 3
RECORD_BYTES = 100
KCAT_RECORDS = 3_000_000
CLIENT = {
    "linger.ms": "5",
    "batch.size": "1000000",
    "compression.type": "none",
    "max.in.flight.requests.per.connection": "5",
    "socket.nagle.disable": "true",
}
CASES = [("bundled --sandbox on", "all"), ("bundled --sandbox off", "all"), ("kafka:4.1.2", "all")]

# The first record creates the topic. The last line printed is the nanoseconds that the rest took.
KCAT = """set -e; lines=$1; shift
echo first | kcat -P -b "$KAFKA_BOOTSTRAP_SERVERS" -t kcat "$@"
began=$(date +%s%N); kcat -P -b "$KAFKA_BOOTSTRAP_SERVERS" -t kcat "$@" -l "$lines"; echo $(($(date +%s%N) - began))"""

METHOD = f"""
Records a second, each the median of {TRIES} tries, taken in turn. One producer writes records of {RECORD_BYTES} bytes without keys to 3
partitions with replication factor 3, under {", ".join(f"`{key}={value}`" for key, value in CLIENT.items())}.

- kcat sends {KCAT_RECORDS:,} lines from a file under `highwater exec`, and is timed from its start to its end.
- Highwater runs `--rate max --faults none --time 5s`, and is timed from its first send to its last
  acknowledgement. On the same cores it also reads every record back, writes the history and checks it. Only runs that pass count.
"""


def kcat_rate(runner: Runner, target: str, acks: str, lines: Path) -> float:
    settings = [word for key, value in {**CLIENT, "acks": acks}.items() for word in ("-X", f"{key}={value}")]
    command = [str(runner.binary), "exec", "--target", *target.split(), "--", "sh", "-c", KCAT, "sh", str(lines)]
    done = subprocess.run([*command, *settings], capture_output=True, text=True, check=True)
    return KCAT_RECORDS * 1e9 / int(done.stdout.split()[-1])


def highwater_rate(runner: Runner, target: str, acks: str) -> float:
    flags = f"--rate max --faults none --time 5s --record-size {RECORD_BYTES} --keys 0 --acks {acks}"
    flags += "".join(f" --client-config {key}={value}" for key, value in CLIENT.items())
    with tempfile.TemporaryDirectory() as out:
        command = [str(runner.binary), "run", "--target", *target.split(), *flags.split(), "--out", out]
        subprocess.run(command, capture_output=True, check=True)
        history = (Path(out) / "history.jsonl").read_bytes()
    first, last = history.find(b'"type":"send"'), history.rfind(b'"outcome":"ok"')
    began, ended = (int(re.findall(rb'{"t":(\d+)', history[at - 200 : at])[-1]) for at in (first, last))
    return history.count(b'"outcome":"ok"') * 1e9 / (ended - began)


def table(runner: Runner) -> str:
    rows = []
    with tempfile.NamedTemporaryFile("w") as lines:
        lines.writelines(f"{number:0{RECORD_BYTES}}\n" for number in range(KCAT_RECORDS))
        lines.flush()
        for target, acks in (case for case in CASES if runner.only in case[0]):
            tries = [
                (kcat_rate(runner, target, acks, Path(lines.name)), highwater_rate(runner, target, acks))
                for _ in range(TRIES)
            ]
            kcat, own = (median(rates) for rates in zip(*tries, strict=True))
            rows.append([f"`{target}`", acks, f"{kcat:,.0f}", f"{own:,.0f}", f"{own / kcat:.2f}"])
    body = markdown(["`--target`", "acks", "kcat", "Highwater", "Ratio"], rows) + METHOD
    return page("Writing at full rate", "throughput", body)
