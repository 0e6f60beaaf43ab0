"""Regenerates the tables in results/. Run it from the project's root: python3 scripts/measure TABLE."""

import argparse
import subprocess
import sys
from pathlib import Path

import apps
import bugs
import checker
import claims
import clients
import commands
import defects
import kafka_operations
import random_runs
import report
import sandbox
import scenarios
import shrinking
import simulator
import soak
import suite
import throughput
import verify
import workloads
from runs import Runner

TABLES = {
    "apps": apps.table,
    "bugs": bugs.table,
    "checker": checker.table,
    "claims": claims.table,
    "clients": clients.table,
    "commands": commands.table,
    "defects": defects.table,
    "kafka-operations": kafka_operations.table,
    "sandbox": sandbox.table,
    "scenarios": scenarios.table,
    "random-runs": random_runs.table,
    "report": report.table,
    "shrinking": shrinking.table,
    "simulator": simulator.table,
    "soak": soak.table,
    "suite": suite.table,
    "throughput": throughput.table,
    "verify": verify.table,
    "workloads": workloads.table,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 scripts/measure", description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--binary", type=Path, help="measure this binary instead of building one")
    parser.add_argument("--resume", action="store_true", help="keep the runs that an earlier call finished")
    parser.add_argument("--only", default="", help="make only runs with this in their flags; write no table")
    args = parser.parse_args()
    if args.binary is None:
        subprocess.run(["cargo", "build", "--release"], check=True)
    binary = args.binary or Path("target/release/highwater")
    runner = Runner(binary, Path("results/runs/measure"), args.resume, args.only)
    text = TABLES[args.table](runner)
    print(text)
    if not args.only:
        Path(f"results/{args.table}.md").write_text(text)
    if runner.failures:
        sys.exit("\n".join(f"FAILED: {failure}" for failure in runner.failures))


main()
