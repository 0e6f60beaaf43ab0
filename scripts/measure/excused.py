"""How often a run shows a planted bug's anomaly and passes all the same."""

from typing import Any

from runs import Run, Runner

OTHER_TIMINGS = range(1, 21)

Result = dict[str, Any]


def violations(result: Result) -> set[str]:
    return {finding["kind"] for finding in result["findings"] if not finding["permitted"]}


def anomalies(result: Result) -> set[str]:
    """Permitted or not, and also those that are filed under another finding."""
    kinds = {kind for finding in result["findings"] for kind in [finding["kind"], *finding.get("echoes", {})]}
    # Any change of leader takes records that only acks=1 had acknowledged.
    harmless = set() if result["counts"]["lost_committed"] else {"lost-write", "inconsistent-offsets"}
    return (kinds - harmless) | violations(result)


def recurs_without_bug(runner: Runner, name: str, flags: str, kinds: set[str]) -> bool:
    runner.result(name, "run", *flags.split())
    replays = (
        runner.result(f"{name}-as-{seed}", "replay", runner.folder / name, "--bug=none", f"--seed={seed}")
        for seed in OTHER_TIMINGS
    )
    return any(kinds <= anomalies(replay) for replay in replays)


def cells(runner: Runner, name: str, flags: str, with_bug: list[Run], without: list[Run]) -> list[str]:
    """Both lists are of the same seeds, and `flags` made the first."""
    its_own = set().union(*(violations(run.result) for run in with_bug))
    failed = sum(bool(violations(run.result)) for run in with_bug)
    passed = {
        run.result["seed"]: kinds
        for run, control in zip(with_bug, without, strict=True)
        if run.verdict == "pass" and (kinds := (anomalies(run.result) - anomalies(control.result)) & its_own)
    }
    by_design = sum(
        recurs_without_bug(runner, f"{name}/passed-{seed}", f"{flags} --seed={seed}", kinds)
        for seed, kinds in passed.items()
    )
    return [f"{len(passed)} of {failed + len(passed)}", str(by_design) if passed else ""]
