"""What common configurations survive, on the bundled cluster and on Kafka."""

from functools import cache
from typing import Any

from runs import COMPARED_KAFKA, Run, Runner, markdown, page

TARGETS = ["bundled", COMPARED_KAFKA]
USUAL = "default.replication.factor=3 min.insync.replicas=2 acks=all"
CHANGES = [
    "",
    "acks=1",
    "log.flush.interval.messages=1",
    "min.insync.replicas=1",
    "unclean.leader.election.enable=true",
    "min.insync.replicas=3",
]
METHOD = f"""
Each column is `highwater verify --no-proposals --seed 1` on `{USUAL}`, with that one change.
*Lost* is acknowledged records, *stops* is writes, and a dash is neither. Where the bundled cluster and Kafka 4.1.2 differ, a cell
gives both, in that order.
"""


def outcome(hazard: dict[str, Any]) -> str:
    if hazard["outcome"] == "inconclusive":
        return "inconclusive"
    words = [word for word, holds in (("**lost**", hazard["lost"]), ("stops", not hazard["available"])) if holds]
    return ", ".join(words) or "-"


def verify(runner: Runner, change: str, target: str) -> Run:
    runner.folder.mkdir(parents=True, exist_ok=True)
    file = runner.folder / f"with-{change}.properties"
    file.write_text("\n".join(f"{USUAL} {change}".split()))
    return runner.run(f"{file} --no-proposals --seed 1 --target {target}", "verify")


def outcomes(run: Run) -> dict[str, object]:
    return {"exit code": run.exit_code} | {name: outcome(hazard) for name, hazard in run.result["hazards"].items()}


def table(runner: Runner) -> str:
    @cache
    def run_on(target: str, change: str) -> Run:
        return verify(runner, change, target)

    columns = [[run_on(target, change) for target in TARGETS if runner.only in target] for change in CHANGES]
    for change in CHANGES if runner.only in COMPARED_KAFKA else []:
        kafka, bundled = run_on(COMPARED_KAFKA, change), run_on("bundled", change)
        runner.expect_alike(f"verify with {change or 'no change'}", outcomes(kafka), outcomes(bundled))

    def cell(texts: list[str]) -> str:
        return " / ".join(dict.fromkeys(texts))

    rows = [
        [f"`{name}`", *(cell([outcome(run.result["hazards"][name]) for run in runs]) for runs in columns)]
        for name in columns[0][0].result["hazards"]
    ]
    rows.append(["Exit code", *(cell([str(run.exit_code) for run in runs]) for runs in columns)])
    rows.append(["Time", *(cell([f"{run.wall_seconds:.0f} s" for run in runs]) for runs in columns)])
    header = ["Hazard", *(f"`{change}`" if change else "No change" for change in CHANGES)]
    return page("Hazards by configuration", "verify", markdown(header, rows) + METHOD)
