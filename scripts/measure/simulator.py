"""How much faster than real time the simulator runs."""

from dataclasses import replace
from statistics import median

from runs import Runner, markdown, page

VIRTUAL_SECONDS = 600
FLAGS = f"--target sim --time {VIRTUAL_SECONDS}s --rate 100"


def table(runner: Runner) -> str:
    afresh = replace(runner, resume=False)
    times = sorted(afresh.run(f"{FLAGS} --seed {seed}").wall_seconds for seed in range(1, 21))
    figures = {"Fastest": times[0], "Median": median(times), "Slowest": times[-1]}
    rows = [[name, f"{seconds:.2f} s", f"{VIRTUAL_SECONDS / seconds:,.0f}"] for name, seconds in figures.items()]
    method = (
        f"`highwater run {FLAGS}` on seeds 1 to {len(times)}, one at a time. The time is the whole process, with "
        "writing the history and checking it.\nEach seed draws its own faults, timeouts and fetch sizes.\n\n"
    )
    return page("Simulator speed", "simulator", method + markdown(["Seed", "Time", "Times real time"], rows))
