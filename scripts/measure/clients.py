"""The Java client under each workload, and which clients let a late EndTxn tear a transaction."""

from runs import Run, Runner, markdown, page
from workloads import cell

WORKLOADS = ["log", "idempotent", "group", "txn", "exactly-once"]
TARGETS = ["bundled", "kafka:4.1.2"]
SHARING = "kafka:4.4.0"
SEEDS = range(1, 6)
LATE_END_TARGETS = ["kafka:3.9.2", "kafka:4.1.2"]
LATE_END_SEEDS = range(1, 3)
METHOD = """
Each cell counts the verdicts of `highwater run --client java --guarantee kafka` on the seeds from 1 up. A pass counts only if
records were consumed. The client is of the target's release, or 4.1.2 for the bundled cluster.
"""
LATE_END_METHOD = """
Each cell counts the runs of `highwater run late-endtxn` that tore a transaction. Only the Java client from 4.0, on brokers from
4.0, speaks the second transaction protocol.
"""


def tears(runs: list[Run]) -> str:
    torn = sum(run.found("torn-transaction", permitted=False) for run in runs)
    passed = sum(run.verdict == "pass" for run in runs)
    return f"**tears** ({torn}/{len(runs)})" if torn else f"passes ({passed}/{len(runs)})"


def table(runner: Runner) -> str:
    def flags(workload: str) -> str:
        return f"--client java --workload {workload} --guarantee kafka"

    columns = [runner.run_rows(target, [(flags(workload), SEEDS) for workload in WORKLOADS]) for target in TARGETS]
    rows = [[f"`{workload}`", *map(cell, runs), ""] for workload, *runs in zip(WORKLOADS, *columns, strict=True)]
    rows.append(["`share`", *[""] * len(TARGETS), cell(runner.run_seeds(SHARING, flags("share"), SEEDS))])
    workloads = markdown(["`--workload`", *(f"`{target}`" for target in [*TARGETS, SHARING])], rows)

    def late_end(client: str, target: str) -> str:
        return tears(runner.run_seeds(target, f"late-endtxn --client {client}", LATE_END_SEEDS))

    rows = [[f"`{name}`", *(late_end(name, target) for target in LATE_END_TARGETS)] for name in ["librdkafka", "java"]]
    late_ends = markdown(["`--client`", *(f"`{target}`" for target in LATE_END_TARGETS)], rows)
    body = f"## The Java client\n\n{workloads}{METHOD}\n## A late EndTxn\n\n{late_ends}{LATE_END_METHOD}"
    return page("Clients", "clients", body)
