"""Random faults: false alarms on correct brokers, and how often planted bugs are found."""

from statistics import mean, median

from runs import Run, Runner, markdown, page

SEEDS = range(1, 21)
DEFAULT_FAULTS = {"kill", "pause", "power-loss", "partition"}
CORRECT = [
    ("bundled", "", SEEDS),
    ("bundled --sandbox off", "", SEEDS),
    ("kafka:4.1.2", "--time 60s", SEEDS),
]
BUGS = {
    "read-past-hw": "above-high-watermark",
    "early-hw": "above-high-watermark",
    "ack-before-replication": "lost-write",
}

METHOD = """
Runs share the machine, four at a time for the bundled cluster and two for Kafka, so a run alone is quicker.
Faults a minute are counted from the first fault until the last is healed. A cluster is ready when the topic exists
with every replica in sync. [bugs.md](bugs.md) has the runs under overlapping faults.
"""


def correct_row(target: str, flags: str, runs: list[Run]) -> list[str]:
    verdicts = [sum(run.verdict == verdict for run in runs) for verdict in ("pass", "violation")]
    judged = [run for run in runs if run.faulty_seconds > 0]
    rates = [sum(run.result["faults"].values()) * 60 / run.faulty_seconds for run in judged]
    thorough = sum(DEFAULT_FAULTS <= run.result["faults"].keys() and run.count("discarded_bytes") > 0 for run in judged)
    return [
        f"`--target {target} {flags}".strip() + "`",
        *(str(count) for count in (len(runs), *verdicts, len(runs) - sum(verdicts), thorough)),
        f"{mean(rates):.1f} (least {min(rates):.1f})",
        f"{median(run.ready_seconds for run in judged):.1f} s",
        f"{max(run.wall_seconds for run in runs):.1f} s",
    ]


def table(runner: Runner) -> str:
    header = [
        "`highwater run …`",
        "Seeds",
        "Pass",
        "Violation",
        "Neither",
        "All four default faults, with bytes discarded",
    ]
    header += ["Faults a minute", "Ready, median", "Slowest run"]
    campaigns = [(target, flags, runner.run_seeds(target, flags, seeds)) for target, flags, seeds in CORRECT]
    correct = markdown(header, [correct_row(*campaign) for campaign in campaigns if campaign[2]])

    def found(target: str, bug: str) -> str:
        runs = runner.run_seeds(target, f"--bug {bug}", SEEDS)
        return f"{sum(run.found(BUGS[bug], permitted=False) for run in runs)} of {len(runs)}"

    rows = [[f"`{bug}`", f"`{kind}`", found("bundled", bug), found("sim", bug)] for bug, kind in BUGS.items()]
    bugs = markdown(["`--bug`", "Found as", "Seeds on `bundled`", "Seeds on `sim`"], rows)
    body = f"## Correct brokers\n\n{correct}{METHOD}\n## Planted bugs, in a default run\n\n{bugs}"
    return page("Random faults", "random-runs", body)
