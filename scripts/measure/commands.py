"""Whether each command that the README and docs/ show gets to work."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from subprocess import DEVNULL

from apps import PYTHON
from runs import Runner, markdown, page

LIMIT_SECONDS = 120
FEWEST_COMMANDS = 40
# A command with one of these in a word needs a cluster, a file or a built program that only its reader has.
READERS_OWN = ["./", "…", "external:", "docker:", "/target/", ".jar", ".yml", ".yaml", ".gz"]
FILES = {
    "server.properties": "default.replication.factor=3\nmin.insync.replicas=2\n",
    "producer.properties": "acks=all\n",
}
METHOD = """
Each command runs in a new folder, with the runs and files that it names. Some take hours, so a command is ended once its first
fault has begun. Exit code 1 is a violation, which many of them are meant to show. A command is left out if it starts a lone node,
or needs the reader's own cluster, program, image or files. The Python examples need kafka-python, in `python3` or in the
interpreter that `HIGHWATER_TEST_PYTHON` names.
"""


def on_page(text: str) -> list[list[str]]:
    """The words that follow `highwater` in each command of a Markdown page."""
    blocks = text.replace("\\\n", " ").split("```")[1::2]
    shell = "\n".join(block for block in blocks if block.startswith(("sh\n", "console\n")))
    commands = [shlex.split(line, comments=True) for line in re.findall(r"(?m)(?:^|^\$ |\| )highwater (.*)", shell)]
    return [list(takewhile(lambda word: word not in ("&", ">", "|"), words)) for words in commands]


def can_run_here(words: list[str]) -> bool:
    return words[0] != "node" and not any(word == "-" or own in word for word in words for own in READERS_OWN)


def provide(word: str, binary: Path, folder: Path) -> None:
    """Makes what the word stands for, if it is one of the inputs that the docs assume."""

    def make(arguments: str) -> None:
        done = subprocess.run([binary, *arguments.split()], cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"highwater {arguments}: {done.stderr}")

    failing_run = "run all-power-loss --target sim --seed 7 --out"
    match word:
        case "RUN" | "results/runs/FOLDER" | "nightly/runs/seed-7" | "small/scenario.toml":
            make(f"{failing_run} {word.removesuffix('/scenario.toml')}")
        case "history.edn" | "store/latest":
            make(f"{failing_run} exported")
            make("export exported --format edn --out history.edn")
            (folder / "store/latest").mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / "history.edn", folder / "store/latest")
        case "one" | "two":
            make(f"campaign --target sim --runs 6 --shard {1 if word == 'one' else 2}/2 --out {word}")
        case _ if word in FILES:
            (folder / word).write_text(FILES[word])


def histories_with_faults(folder: Path) -> set[Path]:
    found = set()
    # A campaign deletes the runs that pass, so a file or a folder can vanish in mid-walk. `os.walk` allows for that.
    for parent, folders, _ in os.walk(folder):
        folders[:] = [name for name in folders if name != "nodes"]
        history = Path(parent, "history.jsonl")
        with suppress(FileNotFoundError):
            if b'"type":"fault"' in history.read_bytes():
                found.add(history)
    return found


def outcome(runner: Runner, words: list[str]) -> str:
    binary, command = runner.binary.resolve(), f"highwater {shlex.join(words)}"
    # The nodes of a killed command may still be writing when the folder goes.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, tempfile.TemporaryFile("w+") as stderr:
        folder = Path(scratch)
        (folder / "examples").symlink_to(Path("examples").resolve())
        for flag, word in pairwise(words):
            if flag != "--out":
                provide(word, binary, folder)
        provided = histories_with_faults(folder)
        arguments = [str(binary), *(word.replace("python3", PYTHON) for word in words)]
        child = subprocess.Popen(arguments, cwd=folder, stdin=DEVNULL, stdout=DEVNULL, stderr=stderr)
        deadline, has_begun = time.monotonic() + LIMIT_SECONDS, False
        try:
            while child.poll() is None and not has_begun and time.monotonic() < deadline:
                time.sleep(0.1)
                has_begun = bool(histories_with_faults(folder) - provided)
            code = child.poll()
        finally:
            child.kill()
            child.wait()
        stderr.seek(0)
        if code is None:
            works, text = has_begun, "began its first fault" if has_begun else f"no fault in {LIMIT_SECONDS} s"
        else:
            works, text = code in (0, 1), f"exit code {code}"
        runner.expect(works, f"{command}: {text}\n{stderr.read()}")
        return text if works else f"**{text}**"


def table(runner: Runner) -> str:
    pages = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
    shown = [(path, words) for path in pages for words in on_page(path.read_text())]
    runner.expect(len(shown) > FEWEST_COMMANDS, f"only {len(shown)} commands were found")
    rows = [
        [
            f"[{path.stem}](../{path})",
            "`" + shlex.join(words).replace("|", r"\|") + "`",
            outcome(runner, words) if can_run_here(words) else "left out",
        ]
        for path, words in shown
        if runner.only in " ".join(words)
    ]
    return page("Documented commands", "commands", markdown(["Page", "`highwater …`", "Outcome"], rows) + METHOD)
