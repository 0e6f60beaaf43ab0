"""How often the example services are caught, and whether their mended versions pass."""

import os
import statistics
import subprocess
from collections import Counter

from runs import Run, Runner, markdown, page

FOLDER = "examples/app"
JAVA = f"java -cp {FOLDER}/target/classes:{FOLDER}/target/dependency/*"
PYTHON = os.environ.get("HIGHWATER_TEST_PYTHON", "python3")
EXAMPLES = {
    "CommitsFirst.java": f"--app '{JAVA} CommitsFirst' --input orders --output invoices",
    "CommitsLast.java": f"--app '{JAVA} CommitsLast' --input orders --output invoices",
    "ignores_errors.py": f"--app '{PYTHON} {FOLDER}/ignores_errors.py' --output payments",
    "checks_errors.py": f"--app '{PYTHON} {FOLDER}/checks_errors.py' --output payments",
}
METHOD = """
Each row is the command of [docs/app.md](../docs/app.md#examples) on the seeds 1 to 10, with the bundled cluster and the default
faults. Ids and times are medians. Four runs share the machine. The Python examples need kafka-python, in `python3` or in the
interpreter that `HIGHWATER_TEST_PYTHON` names.
"""


def row(name: str, runs: list[Run]) -> list[str]:
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(run.verdict for run in runs).most_common())
    apps = [run.result["app"] for run in runs]
    counts = [[app["owed"] for app in apps], *([len(app[ids]) for app in apps] for ids in ["missing", "duplicated"])]
    seconds = statistics.median(run.wall_seconds for run in runs)
    return [f"`{name}`", verdicts, *(f"{statistics.median(each):,.0f}" for each in counts), f"{seconds:.0f} s"]


def table(runner: Runner) -> str:
    build = "mvn -q dependency:copy-dependencies && javac -cp 'target/dependency/*' -d target/classes *.java"
    subprocess.run(build, shell=True, cwd=FOLDER, check=True)
    results = runner.run_rows("bundled", [(flags, range(1, 11)) for flags in EXAMPLES.values()])
    rows = [row(name, runs) for name, runs in zip(EXAMPLES, results, strict=True) if runs]
    header = ["Example", "Verdicts", "Ids", "Missing", "Repeated", "Took"]
    return page("Example services", "apps", markdown(header, rows) + METHOD)
