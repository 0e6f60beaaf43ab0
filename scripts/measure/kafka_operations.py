"""Every operation on real Kafka: alone, and overlapped with every other fault."""

from collections import Counter

from runs import Run, Runner, markdown, page

LATEST = "kafka:4.4.0"
OF_ANY_CLUSTER = ["reassign", "add-partitions", "recreate-topic", "alter-config", "add-broker", "retire-broker"]
OPERATIONS = [*OF_ANY_CLUSTER, "upgrade", "fail-log-dir", "move-log-dir", "change-quorum"]

# A target and the other arguments. Each must pass.
ALONE = [
    *((LATEST, f"--brokers 4 --faults {kind}") for kind in OF_ANY_CLUSTER),
    (LATEST, "replace-brokers --workload txn"),
    ("kafka:3.9.2", "rolling-upgrade --upgrade-to kafka:4.1.2 --workload log"),
    ("kafka:3.9.2", "rolling-upgrade --upgrade-to kafka:4.1.2 --workload txn"),
    ("kafka:4.1.2", f"rolling-upgrade --upgrade-to {LATEST} --workload log"),
    ("kafka:4.1.2", f"rolling-upgrade --upgrade-to {LATEST} --workload txn"),
    (LATEST, "--upgrade-to kafka:4.1.2 --faults upgrade"),
    (LATEST, "--log-dirs 2 --faults fail-log-dir"),
    (LATEST, "--log-dirs 2 --faults move-log-dir"),
    (LATEST, "--controllers 3 --faults change-quorum"),
    (LATEST, "--combined"),
    (LATEST, "--tiered --workload txn --faults kill,pause,partition"),
]

OVERLAP = "--guarantee kafka --overlap 3 --faults {} --time 30s --log-dirs 2"
WITHOUT_POWER_LOSS = (
    "kill,pause,partition,stop,disk-full,reassign,alter-config,add-broker,fail-log-dir,move-log-dir,change-quorum"
)
OVERLAPPED = [
    f"--controllers 3 --upgrade-to kafka:4.1.2 --workload group {OVERLAP.format('all')}",
    f"--combined --tiered --workload log {OVERLAP.format(WITHOUT_POWER_LOSS)}",
    f"--combined --tiered --workload txn {OVERLAP.format('all')}",
]
SEEDS = range(1, 11)
METHOD = f"""
Each row of the first table is one run, with seed 1. Each row of the second has the seeds from {SEEDS[0]} to {SEEDS[-1]}.
The last row meets [defects of Kafka's tiered storage](../docs/kafka-operations.md#defects-of-tiered-storage), and
[the marker for a partition without a leader](../docs/scenarios.md#a-marker-for-a-partition-without-a-leader).
The other rows with `--tiered` leave out what those need.
"""


def findings(runs: list[Run]) -> str:
    kinds = {it["kind"] for run in runs for it in run.result.get("findings", []) if not it["permitted"]}
    return ", ".join(sorted(kinds))


def effects(runs: list[Run]) -> str:
    counts = {kind: sum(run.result.get("faults", {}).get(kind, 0) for run in runs) for kind in OPERATIONS}
    counts["reads from the remote tier"] = sum(run.count("remote_reads") for run in runs)
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def row(target: str, flags: str, runs: list[Run]) -> list[str]:
    verdicts = Counter(run.verdict for run in runs).most_common()
    counted = ", ".join(f"{count} {verdict}" for verdict, count in verdicts)
    return [f"`{flags} --target {target}`", counted, findings(runs), effects(runs)]


def table(runner: Runner) -> str:
    alone = []
    for (target, flags), runs in zip(ALONE, runner.run_each(ALONE), strict=True):
        for run in runs:
            runner.expect(run.verdict == "pass", f"{flags} on {target}: {run.verdict}")
        alone.append(row(target, flags, runs))
    overlapped = [row(LATEST, flags, runner.run_seeds(LATEST, flags, SEEDS)) for flags in OVERLAPPED]
    header = ["`highwater run …`", "Verdicts", "Violations", "Took effect"]
    body = f"## Alone\n\n{markdown(header, alone)}\n## Overlapped\n\n{markdown(header, overlapped)}{METHOD}"
    return page("Operations on real Kafka", "kafka-operations", body)
