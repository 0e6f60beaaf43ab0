"""What the sandbox's operations cost."""

import re
import subprocess
from collections import defaultdict
from statistics import median

from runs import Runner, markdown, page

COMMAND = "cargo run --release -p highwater-sandbox --example measure"
TRIES = 5
MILLISECONDS = {"s": 1e3, "ms": 1.0, "µs": 1e-3, "ns": 1e-6}
METHOD = f"""
Each is the median of {TRIES} runs of `{COMMAND}`.
The program is a small echo server, appends are `dd` on the lossy disk, and the blackhole lasts 5.3 s.
"""


def table(_: Runner) -> str:
    times = defaultdict(list)
    for _try in range(TRIES):
        printed = subprocess.run(COMMAND.split(), stdout=subprocess.PIPE, text=True, check=True).stdout
        for what, number, unit in re.findall(r"^(.+): ([\d.]+)(\w+)$", printed, re.MULTILINE):
            times[what].append(float(number) * MILLISECONDS[unit])
    rows = [[what[0].upper() + what[1:], f"{median(each):,.1f} ms"] for what, each in times.items()]
    return page("Cost of the sandbox", "sandbox", markdown(["What", "Time"], rows) + METHOD)
