"""Each built-in scenario on each target."""

import json
import subprocess
from collections import Counter

from runs import COMPARED_KAFKA, USAGE_ERROR, Run, Runner, markdown, page

TRIES = {
    "bundled": 10,
    "bundled --sandbox off": 10,
    "sim": 10,
    "kafka:3.5.2": 1,
    "kafka:3.6.2": 1,
    "kafka:3.9.2": 1,
    "kafka:4.0.2": 1,
    COMPARED_KAFKA: 2,
    "kafka:4.4.0": 1,
}

SCENARIOS = [
    "all-killed",
    "all-power-loss",
    "all-power-loss --guarantee kafka",
    "all-power-loss --topic-config flush.messages=1",
    "acks1-failover",
    "acks1-failover --guarantee acknowledged",
    "last-replica-standing --elr off",
    "last-replica-standing --elr on",
    "unclean-election",
    "held-followers",
    "shrunk-isr",
    "controller-power-loss",
    "replaced-disk",
    "lost-ack",
    "lost-ack --workload idempotent",
    "late-endtxn",
    "late-produce",
    "leaderless-marker",
    "retention-at-start",
]

# These show defects of Kafka's that the bundled broker lacks, so the tests run them on Kafka itself.
KAFKAS_DEFECTS = ["controller-power-loss", "replaced-disk", "leaderless-marker", "retention-at-start"]

LEGEND = """
Each cell gives the verdict and how many of the seeds from 1 up gave it.

- *lost*: committed records were lost. A pass with losses means that the guarantee permits them.
- *acks=1 lost*: only records that were acknowledged under acks=1 and never committed.
- *read early*: consumers got records that fewer than `min.insync.replicas` replicas held.
- *metadata lost*: the controller lost records of its own log that it had shown as committed.
- *duplicate*: a record is stored twice. *torn*: a transaction is part committed and part aborted.
- *abort committed*: an aborted transaction's records were committed with the next one.
- *no leader*: the replica with the new disk was not elected until Highwater asked for an election.
- *hangs*: a transaction stays open for good. *exception*: a broker logged one that nothing caught.
- *n/a*: the target refuses these flags. An empty cell was not run: it is the row above under another guarantee.

Several runs share the machine, so a run alone is quicker.
"""


def outcome(run: Run, scenario: str) -> str:
    if run.exit_code == USAGE_ERROR:
        return "n/a" if run.ready_seconds == 0 and "--elr on" in scenario else "error"
    notes = [run.verdict]
    if run.count("lost_committed"):
        notes.append("lost")
    elif run.count("lost"):
        notes.append("acks=1 lost")
    if run.count("read_under_replicated"):
        notes.append("read early")
    if run.found("lost-metadata", permitted=False):
        notes.append("metadata lost")
    if "lost-ack" in scenario and run.found("duplicate", permitted=True):
        notes.append("duplicate")
    if run.found("torn-transaction", permitted=False):
        return ", ".join([*notes, "torn"])
    others = {
        "G1a": "abort committed",
        "no-recovery": "no leader",
        "hanging-transaction": "hangs",
        "unexpected-error": "exception",
    }
    notes.extend(note for kind, note in others.items() if run.found(kind, permitted=False))
    return ", ".join(notes)


def cell(runs: list[Run], scenario: str) -> str:
    outcomes = Counter(outcome(run, scenario) for run in runs).most_common()
    return "; ".join(text if text == "n/a" else f"{text} ({count}/{len(runs)})" for text, count in outcomes)


def seeds(scenario: str, tries: int) -> range:
    only_judged_differently = "--guarantee" in scenario
    return range(0) if tries == 1 and only_judged_differently else range(1, tries + 1)


def essentials(run: Run) -> dict[str, object]:
    """What a scenario must show on every target."""
    return {
        "verdict": run.verdict,
        "exit code": run.exit_code,
        "lost committed records": run.count("lost_committed") > 0,
        "consumed": run.count("consumed") > 0,
        "read_under_replicated": run.count("read_under_replicated"),
        "not_checked": run.result.get("not_checked"),
    }


def causes_of_loss(run: Run) -> set[str]:
    """In a violation, only those that the guarantee forbids."""
    losses = [finding for finding in run.result.get("findings", []) if finding["kind"] == "lost-write"]
    return {loss["cause"] for loss in losses if loss["permitted"] == (run.verdict == "pass")}


def compare(runner: Runner, scenario: str, kafka: list[Run]) -> None:
    simulated = [runner.run(f"{scenario} --target sim --seed {seed}") for seed in seeds(scenario, TRIES["sim"])]
    # A loss that only some seeds show is a matter of timing. So is the loss of acks=0 records.
    usual_causes = set.intersection(*map(causes_of_loss, simulated)) - {"never-sent"}
    for seed, run in enumerate(kafka, 1):
        subject = f"{scenario} --seed {seed}"
        runner.expect_alike(subject, essentials(run), essentials(simulated[0]))
        missing = usual_causes - causes_of_loss(run)
        runner.expect(not missing, f"{subject} on {COMPARED_KAFKA}: no loss has the cause {', '.join(missing)}")
        folder = runner.folder_of(f"{scenario} --target {COMPARED_KAFKA} --seed {seed}")
        checked = subprocess.run([runner.binary, "check", "--json", folder], capture_output=True, check=False)
        runner.expect(json.loads(checked.stdout or "{}") == run.result, f"{folder} gives another result when checked")


def table(runner: Runner) -> str:
    columns = {
        target: runner.run_rows(target, [(scenario, seeds(scenario, tries)) for scenario in SCENARIOS])
        for target, tries in TRIES.items()
    }
    for scenario, runs in zip(SCENARIOS, columns[COMPARED_KAFKA], strict=True):
        if runs and scenario not in KAFKAS_DEFECTS:
            compare(runner, scenario, runs)
    rows = [
        [f"`{scenario}`", *(cell(column[index], scenario) for column in columns.values())]
        for index, scenario in enumerate(SCENARIOS)
    ]
    slowest = (max((run.wall_seconds for runs in column for run in runs), default=0) for column in columns.values())
    rows.append(["Slowest run", *(f"{seconds:.1f} s" for seconds in slowest)])
    body = markdown(["`highwater run …`", *(f"`{target}`" for target in TRIES)], rows) + LEGEND
    return page("Scenarios by target", "scenarios", body)
