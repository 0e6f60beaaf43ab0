"""The workloads beyond `log`: false alarms on correct brokers, and how often their planted bugs are found."""

from collections import Counter

from runs import Run, Runner, markdown, page

WORKLOADS = ["idempotent", "group", "txn", "exactly-once", "retention"]
COLUMNS = [
    ("sim", "", range(1, 1001)),
    ("bundled", "", range(1, 21)),
    ("kafka:4.1.2", "", range(1, 6)),
    ("kafka:4.1.2", "--faults all", range(6, 11)),
]
BUGS = [
    ("no-dedup", "idempotent", "duplicate"),
    ("read-past-lso", "txn", "open-txn-read"),
    ("forget-aborts", "txn", "G1a"),
    ("drop-offset-commit", "group", "group-offset-lost"),
]
METHOD = """
Each cell counts the seeds by verdict, under `--guarantee kafka` and for the default 20 s. A pass counts only if records were
consumed. Runs share the machine, four at a time for the bundled cluster and two for the others.
"""


def cell(runs: list[Run]) -> str:
    verdicts = Counter(run.verdict if run.count("consumed") else "nothing consumed" for run in runs)
    return ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())


def table(runner: Runner) -> str:
    rows = [[f"`{workload}`"] for workload in WORKLOADS]
    for target, flags, seeds in COLUMNS:
        for row, workload in zip(rows, WORKLOADS, strict=True):
            row.append(cell(runner.run_seeds(target, f"--workload {workload} --guarantee kafka {flags}", seeds)))
    correct = markdown(["`--workload`", *(f"`{target} {flags}".strip() + "`" for target, flags, _ in COLUMNS)], rows)

    def found(target: str, bug: str, workload: str, kind: str) -> str:
        runs = runner.run_seeds(target, f"--workload {workload} --bug {bug}", range(1, 11))
        return f"{sum(run.found(kind, permitted=False) for run in runs)} of {len(runs)}"

    rows = [[*(f"`{word}`" for word in bug), found("bundled", *bug), found("sim", *bug)] for bug in BUGS]
    bugs = markdown(["`--bug`", "`--workload`", "Found as", "Seeds on `bundled`", "Seeds on `sim`"], rows)
    body = f"## Correct brokers\n\n{correct}{METHOD}\n## Planted bugs, in a default run\n\n{bugs}"
    return page("Workloads", "workloads", body)
