"""Each belief on each version."""

from runs import Runner, markdown, page

TARGETS = ["bundled", "kafka:3.6.2", "kafka:4.1.2", "kafka:4.4.0"]
METHOD = """
Each column is one `highwater claims --target TARGET --seed 1`, which also prints each belief and its evidence.
Other runs may share the machine, so a column alone is quicker.
[docs/claims.md](../docs/claims.md) says what the experiments do and do not show.
"""


def table(runner: Runner) -> str:
    runs = [runner.run(f"--target {target} --seed 1", "claims") for target in TARGETS if runner.only in target]
    rows = [
        [f"`{name}`", *(run.result["claims"][name]["outcome"] for run in runs)] for name in runs[0].result["claims"]
    ]
    rows.append(["All of them took", *(f"{run.wall_seconds:.0f} s" for run in runs)])
    header = ["Claim", *(f"`{run.result['target']}`" for run in runs)]
    return page("Beliefs by version", "claims", markdown(header, rows) + METHOD)
