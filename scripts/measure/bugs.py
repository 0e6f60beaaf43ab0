"""How soon random search finds each planted bug, and whether what it finds carries over to real processes."""

import json
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import excused
from runs import Run, Runner, markdown, page

PLANS = "--guarantee kafka --overlap 3"
SEARCH = f"--target sim {PLANS}"
FIRST_SEEDS = [1, 100_001, 200_001, 300_001, 400_001]
SURVEYED_SEEDS = range(1, 1001)
CORRECT_RUNS = 10_000
KAFKA = "kafka:4.1.2"
NEWEST_KAFKA = f"--target kafka:4.4.0 {PLANS} --faults all --time-limit 30m"

METHOD = f"""
A search is `highwater campaign {SEARCH} --bug NAME --workload W --fail-fast --time-limit 60s`,
alone on the machine, from each of the seeds {", ".join(map(str, FIRST_SEEDS))}. Its time is the campaign's own, and
a search that finds nothing counts with its whole minute. Every failing run is replayed. The first is shrunk, and what
comes of that is given to `highwater replay` on the bundled cluster's real processes, with up to three tries, and once
on `{KAFKA}`, which has no planted bug. A pass on `bundled` means that the finding did not recur there: real
processes keep the faults, but not the simulator's timing. A violation there means that the bug showed as another
finding. A replay is inconclusive if a fault has no effect, as when it cuts off a broker that is still starting, or if
the cluster does not recover and no control proves it stuck.
A search [picks its seeds by how long runs take](../docs/campaigns.md), so another measurement may find another
failure first, or miss a rare one.

"Passed with it" counts, of the first {len(SURVEYED_SEEDS):,} seeds, the runs that pass among those that show the bug's
anomaly. A run shows it if it fails, or if it has a kind of finding that this bug makes other runs fail with, whether
permitted or filed under another, and that the same seed lacks with no bug planted. Records that only acks=1 had
acknowledged do not count. A bug changes the course of a run, so this also counts a loss that Kafka's design allows
and that happened to come only with the bug. "By design" counts those of the passing runs whose faults give the same
kinds of finding with no bug, when they are replayed under up to {len(excused.OTHER_TIMINGS)} other seeds.
"""
CORRECT_METHOD = """
Each rotates through every workload, and its seeds draw the brokers' and the topic's settings independently. "Promised"
is the share of runs that stayed [within what Kafka promises to survive](../docs/scenarios.md#within-kafkas-promises).
These campaigns may share the machine, which slows them and fits fewer runs into the last.
"""


def failing_run(campaign: dict[str, Any], folder: Path) -> tuple[str, Path] | None:
    failed = [group for group in campaign["findings"] if group["standing"] == "failed"]
    return (failed[0]["kind"], folder / failed[0]["examples"][0]["folder"]) if failed else None


def carried_over(runner: Runner, name: str, run: Path) -> list[str]:
    shrink = runner.result(f"{name}/shrunk", "shrink", run)["shrink"]
    shrunk = runner.folder / name / "shrunk"
    bundled = runner.result(f"{name}/bundled", "replay", shrunk, "--target", "bundled")
    tries = bundled["replay"]["tries"]
    kafka = runner.result(f"{name}/kafka", "replay", shrunk, "--target", KAFKA, "--tries", "1")
    return [
        f"{shrink['faults_before']} to {shrink['faults']}",
        f"fails on try {tries}" if bundled["replay"]["recurred"] else bundled["verdict"],
        kafka["verdict"],
    ]


def searches_for(runner: Runner, bug: dict[str, str]) -> list[dict[str, Any]]:
    flags = f"{SEARCH} --bug {bug['name']} --workload {bug['workload']} --fail-fast --time-limit 60s".split()
    return [runner.result(f"bug-{bug['name']}/{seed}", "campaign", *flags, f"--seed={seed}") for seed in FIRST_SEEDS]


def survey(runner: Runner, flags: str) -> list[Run]:
    return replace(runner, only="").run_seeds("sim", f"{PLANS} {flags}", SURVEYED_SEEDS)


def bug_row(runner: Runner, bug: dict[str, str], searches: list[dict[str, Any]], without: list[Run]) -> list[str]:
    name = f"bug-{bug['name']}"
    folders = [runner.folder / name / str(seed) for seed in FIRST_SEEDS]
    found = [failure for failure in map(failing_run, searches, folders) if failure]
    replays = [runner.result(f"{name}/replay-{run.name}", "replay", run)["replay"] for _, run in found]
    seconds = [search["seconds"] for search in searches]
    planted = f"--workload {bug['workload']} --bug {bug['name']}"
    return [
        f"`{bug['name']}`",
        bug["source"],
        ", ".join(f"`{kind}`" for kind, _ in Counter(kind for kind, _ in found).most_common()),
        f"{len(found)} of {len(searches)}",
        f"{median(seconds):.1f} s",
        f"{max(seconds):.1f} s",
        *excused.cells(runner, name, f"{SEARCH} {planted}", survey(runner, planted), without),
        str(sum(replay["exact"] for replay in replays)),
        *(carried_over(runner, name, found[0][1]) if found else [""] * 3),
    ]


def correct_row(runner: Runner, name: str, flags: str) -> list[str]:
    campaign = runner.result(name, "campaign", *flags.split(), "--seed=1")
    outcomes = campaign["outcomes"]
    return [
        f"`{flags}`",
        *(str(outcomes[key]) for key in ("finished", "passed", "failed", "inconclusive", "retried")),
        f"{1 - campaign['runs_that_reached']['lossy_elections'] / outcomes['finished']:.0%}",
        str(sum(campaign["faults"].values())),
        f"{campaign['seconds'] / 60:.0f} min",
    ]


def table(runner: Runner) -> str:
    listed = json.loads(subprocess.run([runner.binary, "bugs", "--json"], capture_output=True, check=True).stdout)
    searches = [(bug, searches_for(runner, bug)) for bug in listed["bugs"] if runner.only in f"bug {bug['name']}"]
    of_search = ["`--bug`", "Source", "Found as", "Searches", "Median", "Slowest", "Passed with it", "By design"]
    of_failures = ["Exact replays", "Faults, shrunk", "On `bundled`", "On Kafka"]
    without = {name: survey(runner, f"--workload {name}") for name in {bug["workload"] for bug, _ in searches}}
    rows = [bug_row(runner, bug, its_own, without[bug["workload"]]) for bug, its_own in searches]
    bugs = markdown([*of_search, *of_failures], rows)
    campaigns = {
        "no-bug-sim": f"{SEARCH} --runs {CORRECT_RUNS}",
        "no-bug-kafka": f"--target {KAFKA} {PLANS} --runs 10",
        "no-bug-newest-kafka": NEWEST_KAFKA,
    }
    outcomes = ["Runs", "Passed", "Failed", "Inconclusive", "Retried"]
    correct = markdown(
        ["`highwater campaign --seed 1 …`", *outcomes, "Promised", "Faults", "Took"],
        [correct_row(runner, name, flags) for name, flags in campaigns.items() if runner.only in name],
    )
    body = f"{bugs}{METHOD}\n## With no bug planted\n\n{correct}{CORRECT_METHOD}"
    return page("Finding planted bugs", "bugs", body)
