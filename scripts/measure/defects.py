"""Defects of Kafka that a scenario brings out: each on a release that has it, and on one that does not."""

from runs import Run, Runner, markdown, page

# The defect, the scenario, the finding, and the flags with which it must fail and must pass.
DEFECTS = [
    ("KAFKA-14561", "late-produce", "hanging-transaction", "kafka:3.5.2", "kafka:3.6.2"),
    ("KAFKA-14616", "recreated-while-down", "no-recovery", "kafka:3.6.2", "kafka:3.7.0"),
    ("KAFKA-16371", "large-metadata", "unexpected-error", "kafka:3.7.0", "kafka:3.7.1"),
    ("KAFKA-16541", "torn-checkpoint", "broker-crash", "kafka:3.7.2", "kafka:3.8.0"),
    ("KAFKA-16583", "old-level-reassignment", "unexpected-error", "kafka:3.7.0", "kafka:3.7.1"),
    ("KAFKA-17375", "smaller-segments", "no-recovery", "kafka:4.4.0", None),
    ("KAFKA-17584", "forgotten-retention", "early-deletion", "kafka:3.8.0", "kafka:3.8.1"),
    (
        "KAFKA-20322",
        "mixed-release-markers",
        "stalled-client",
        "kafka:4.1.2 --upgrade-to kafka:4.2.0",
        "kafka:4.1.2 --upgrade-to kafka:4.2.1",
    ),
    ("KAFKA-20742", "shared-new-partition", "undelivered", "kafka:4.3.1", "kafka:4.4.0"),
    ("A marker that is compacted away", "missed-marker", "G1a", "kafka:4.4.0", None),
    ("A tombstone that is compacted away", "missed-tombstone", "resurrected-key", "kafka:4.4.0", None),
    ("An unflushed list of remote segments", "tiered-power-loss", "lost-write", "kafka:4.4.0", None),
    ("An empty index from the remote tier", "empty-remote-index", "G1a", "kafka:4.4.0", None),
    ("A torn index from the remote tier", "torn-remote-index", "broker-crash", "kafka:4.4.0", None),
    ("A new replica's lost producer state", "replica-from-tier", "G1a", "kafka:4.4.0", None),
    ("The cleared ELR", "min-isr-while-offline", "no-recovery", "kafka:4.4.0", "kafka:4.4.0 --elr off"),
]
METHOD = """
Each cell is one run of `highwater run SCENARIO --target … --seed 1`, with its verdict and how long it took while
sharing the machine. An empty cell means that no release has a fix. [Scenarios](../docs/scenarios.md#built-in-scenarios)
describes each defect, and [another table](scenarios.md) has those that need no particular release.
"""


def cell(target: str | None, runs: list[Run]) -> str:
    return "".join(f"`{target}`: {run.verdict} in {run.wall_seconds:.0f} s" for run in runs)


def table(runner: Runner) -> str:
    pairs = [(scenario, target) for _, scenario, _, *targets in DEFECTS for target in targets if target]
    runs = dict(zip(pairs, runner.run_each([(target, scenario) for scenario, target in pairs]), strict=True))
    rows = []
    for defect, scenario, kind, affected, fixed in DEFECTS:
        failing, passing = runs[scenario, affected], runs[scenario, fixed] if fixed else []
        runner.expect(all(run.found(kind, False) for run in failing), f"{scenario} on {affected}: no {kind}")
        runner.expect(all(run.verdict == "pass" for run in passing), f"{scenario} on {fixed}: no pass")
        rows.append([defect, f"`{scenario}`", f"`{kind}`", cell(affected, failing), cell(fixed, passing)])
    body = markdown(["Defect", "Scenario", "Finding", "With it", "Without it"], rows) + METHOD
    return page("Defects of Kafka", "defects", body)
