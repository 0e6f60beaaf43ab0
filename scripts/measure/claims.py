"""Each belief on each version."""

from functools import cache

from runs import COMPARED_KAFKA, Run, Runner, markdown, page

TARGETS = ["bundled", "kafka:3.6.2", COMPARED_KAFKA, "kafka:4.4.0"]
ONLY_ON_KAFKA = {"min-isr-from-brokers": "refuted"}
METHOD = """
Each column is one `highwater claims --target TARGET --seed 1`, which also prints each belief and its evidence.
Other runs may share the machine, so a column alone is quicker.
[docs/claims.md](../docs/claims.md) says what the experiments do and do not show.
"""


def outcomes(run: Run) -> dict[str, str]:
    """Of the claims that apply to the run's target."""
    claims = run.result["claims"].items()
    return {name: claim["outcome"] for name, claim in claims if claim["outcome"] != "not-applicable"}


def compare(runner: Runner, kafka: Run, bundled: Run) -> None:
    runner.expect(kafka.verdict == "pass", f"the claims on {COMPARED_KAFKA} are {kafka.verdict}")
    runner.expect_alike("claims", outcomes(kafka), outcomes(bundled) | ONLY_ON_KAFKA)


def table(runner: Runner) -> str:
    @cache
    def run_on(target: str) -> Run:
        return runner.run(f"--target {target} --seed 1", "claims")

    runs = [run_on(target) for target in TARGETS if runner.only in target]
    if runner.only in COMPARED_KAFKA:
        compare(runner, run_on(COMPARED_KAFKA), run_on("bundled"))
    rows = [
        [f"`{name}`", *(run.result["claims"][name]["outcome"] for run in runs)] for name in runs[0].result["claims"]
    ]
    rows.append(["All of them took", *(f"{run.wall_seconds:.0f} s" for run in runs)])
    header = ["Claim", *(f"`{run.result['target']}`" for run in runs)]
    return page("Beliefs by version", "claims", markdown(header, rows) + METHOD)
