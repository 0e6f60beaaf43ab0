"""How often a run shows a planted bug's anomaly and passes all the same."""

from runs import Run


def violations(run: Run) -> set[str]:
    return {finding["kind"] for finding in run.result["findings"] if not finding["permitted"]}


def anomalies(run: Run) -> set[str]:
    """Permitted or not, and also those that are filed under another finding."""
    kinds = {kind for finding in run.result["findings"] for kind in [finding["kind"], *finding.get("echoes", {})]}
    # Any change of leader takes records that only acks=1 had acknowledged.
    harmless = set() if run.count("lost_committed") else {"lost-write", "inconsistent-offsets"}
    return (kinds - harmless) | violations(run)


def passed_and_shown(with_bug: list[Run], without: list[Run]) -> tuple[int, int]:
    """Both lists are of the same seeds."""
    its_own = set().union(*map(violations, with_bug))
    showing = [
        run
        for run, control in zip(with_bug, without, strict=True)
        if violations(run) or (anomalies(run) - anomalies(control)) & its_own
    ]
    return sum(run.verdict == "pass" for run in showing), len(showing)
