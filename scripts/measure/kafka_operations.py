"""Upgrades, log folders, quorums and tiered storage on real Kafka: alone, and overlapped with every other fault."""

from collections import Counter

from runs import Run, Runner, markdown, page

LATEST = "kafka:4.4.0"
OWN_FAULTS = ["upgrade", "fail-log-dir", "move-log-dir", "change-quorum"]

# A target, the other arguments, and the verdict that they must get.
ALONE = [
    ("kafka:3.9.2", "rolling-upgrade --upgrade-to kafka:4.1.2 --workload log", "pass"),
    ("kafka:3.9.2", "rolling-upgrade --upgrade-to kafka:4.1.2 --workload txn", "pass"),
    ("kafka:4.1.2", f"rolling-upgrade --upgrade-to {LATEST} --workload log", "pass"),
    ("kafka:4.1.2", f"rolling-upgrade --upgrade-to {LATEST} --workload txn", "pass"),
    (LATEST, "--upgrade-to kafka:4.1.2 --faults upgrade", "pass"),
    (LATEST, "--log-dirs 2 --faults fail-log-dir", "pass"),
    (LATEST, "--log-dirs 2 --faults move-log-dir", "pass"),
    (LATEST, "--controllers 3 --faults change-quorum", "pass"),
    (LATEST, "--combined", "pass"),
    (LATEST, "--tiered --workload txn", "pass"),
    ("kafka:4.1.2", "mixed-release-markers --upgrade-to kafka:4.2.0", "violation"),
    ("kafka:4.1.2", "mixed-release-markers --upgrade-to kafka:4.2.1", "pass"),
    (LATEST, "tiered-power-loss", "violation"),
    (LATEST, "tiered-power-loss --guarantee kafka", "pass"),
    ("kafka:3.7.0", "old-level-reassignment", "violation"),
    ("kafka:3.7.1", "old-level-reassignment", "pass"),
]

OVERLAP = "--guarantee kafka --overlap 3 --faults all --time 30s --log-dirs 2"
OVERLAPPED = [
    (LATEST, "--combined --tiered --upgrade-to kafka:4.1.2 --workload txn"),
    ("kafka:4.1.2", f"--controllers 3 --upgrade-to {LATEST}"),
]
SEEDS = range(1, 11)
METHOD = f"""
The first table has one run for each row, with seed 1. Each row of the second has the seeds from {SEEDS[0]} to {SEEDS[-1]}, and also the flags
`{OVERLAP}`.
"""


def findings(runs: list[Run]) -> str:
    kinds = {it["kind"] for run in runs for it in run.result.get("findings", []) if not it["permitted"]}
    return ", ".join(sorted(kinds))


def effects(runs: list[Run]) -> str:
    counts = {kind: sum(run.result.get("faults", {}).get(kind, 0) for run in runs) for kind in OWN_FAULTS}
    counts["reads from the remote tier"] = sum(run.count("remote_reads") for run in runs)
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def row(target: str, flags: str, runs: list[Run]) -> list[str]:
    verdicts = Counter(run.verdict for run in runs).most_common()
    counted = ", ".join(f"{count} {verdict}" for verdict, count in verdicts)
    return [f"`{flags} --target {target}`", counted, findings(runs), effects(runs)]


def table(runner: Runner) -> str:
    alone = []
    for target, flags, expected in ALONE:
        runs = runner.run_seeds(target, flags, [1])
        for run in runs:
            runner.expect(run.verdict == expected, f"{flags} on {target}: {run.verdict}, not {expected}")
        alone.append(row(target, flags, runs))
    overlapped = [
        row(target, flags, runner.run_seeds(target, f"{flags} {OVERLAP}", SEEDS)) for target, flags in OVERLAPPED
    ]
    header = ["`highwater run …`", "Verdicts", "Violations", "Took effect"]
    body = f"## Alone\n\n{markdown(header, alone)}\n## Overlapped\n\n{markdown(header, overlapped)}{METHOD}"
    return page("Operations on real Kafka", "kafka-operations", body)
