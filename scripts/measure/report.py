"""How large the page of a long run is, and how soon Chromium has drawn it."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from runs import Runner, markdown, page

RUNS = [
    "--time 600s --rate 1700",
    "--time 8h --rate 40",
    "--time 60s --rate 17000 --partitions 1000",
]
OPENINGS = 5
BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
BROWSER_FLAGS = (
    "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update --window-size=1400,1000"
)
# Chromium takes its commands on descriptor 3 and answers on 4.
REDIRECT = 'exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
# The second frame begins once the first, which holds the timeline, has been painted.
WHEN_DRAWN = """(async () => {
  do await new Promise(requestAnimationFrame); while (!document.querySelector("#lanes .water"));
  await new Promise(requestAnimationFrame);
  return performance.now();
})()"""


class Chromium:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.commands, self.answers = process.stdin, process.stdout
        self.last_id = 0

    def call(self, method: str, session: str | None = None, **params: object) -> Any:
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": params} | ({"sessionId": session} if session else {})
        self.commands.write(json.dumps(command).encode() + b"\0")
        self.commands.flush()
        while True:
            text = bytearray()
            while (byte := self.answers.read(1)) != b"\0":
                if not byte:
                    raise RuntimeError(f"Chromium ended during {method}")
                text += byte
            answer = json.loads(text)
            if answer.get("id") == self.last_id:
                return answer["result"]

    def seconds_to_draw(self, file: Path) -> float:
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.call("Page.navigate", session, url=file.resolve().as_uri())
        drawn = self.call("Runtime.evaluate", session, expression=WHEN_DRAWN, awaitPromise=True, timeout=60_000)
        return float(drawn["result"]["value"]) / 1000


@contextmanager
def chromium() -> Iterator[Chromium]:
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        raise SystemExit(f"none of {', '.join(BROWSERS)} is on PATH")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["sh", "-c", REDIRECT, program, *BROWSER_FLAGS.split(), *as_root, f"--user-data-dir={profile}"]
        # It ends when its pipe is closed.
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield Chromium(process)


def seconds_to_open(file: Path) -> float:
    with chromium() as browser:
        return browser.seconds_to_draw(file)


def row(runner: Runner, flags: str) -> list[str]:
    runner.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=runner.folder) as folder:
        out = Path(folder)
        command = [str(runner.binary), "run", *flags.split(), "--target=sim", "--seed=1", "--json", f"--out={out}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if not (out / "report.html").exists():
            raise SystemExit(f"{flags} left no report:\n{done.stderr}")
        result = json.loads(done.stdout)
        history, report = ((out / name).stat().st_size / 1e6 for name in ("history.jsonl", "report.html"))
        times = [seconds_to_open(out / "report.html") for _ in range(OPENINGS)]
    counts = [f"{result['counts']['sent']:,}", f"{sum(result['faults'].values()):,}"]
    sizes = [f"{history:,.0f} MB", f"{report:.2f} MB"]
    return [f"`{flags}`", *counts, *sizes, f"{median(times):.2f} s", f"{max(times):.2f} s"]


def table(runner: Runner) -> str:
    rows = [row(runner, flags) for flags in RUNS if runner.only in flags]
    method = (
        "Each row is `highwater run --target sim --seed 1` with these flags. Its `report.html` is opened "
        f"{OPENINGS} times, each in a new headless Chromium without a GPU.\n"
        "The time is from the start of navigation until the timeline has been painted.\n"
        "Seed 1 draws `client-crash`, after which a consumer reads whole logs again, "
        "so a history grows faster than its run.\n\n"
    )
    header = ["Flags", "Records", "Faults", "History", "Page", "Opens in (median)", "Slowest"]
    return page("Size and speed of a report", "report", method + markdown(header, rows))
