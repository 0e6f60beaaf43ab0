"""Writes the shell scripts of action.yml and examples/ci/ into a folder, and checks what no schema can."""

import sys
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]


def documents(path: str) -> list[dict[str, Any]]:
    return list(yaml.safe_load_all(Path(path).read_text()))


[action] = documents("action.yml")
[gitlab] = documents("examples/ci/gitlab.yml")
[workflow] = documents("examples/ci/github.yml")
scripts = [("bash", step["run"]) for step in action["runs"]["steps"] if "run" in step]
scripts += [("sh", "\n".join(job["script"])) for job in gitlab.values() if "script" in job]
for job in documents("examples/ci/kubernetes.yml") + documents("examples/ci/kubernetes-report.yml"):
    if job["kind"] == "Job":
        scripts += [("sh", container["command"][-1]) for container in job["spec"]["template"]["spec"]["containers"]]
for number, (shell, script) in enumerate(scripts):
    if "${{" in script:
        sys.exit(f"an expression is spliced into this script; pass it through env:\n{script}")
    Path(sys.argv[1], f"{number}.sh").write_text(f"#!/usr/bin/env {shell}\n{script}\n")

required = {name for name, about in action["inputs"].items() if about.get("required")}
for step in (step for job in workflow["jobs"].values() for step in job["steps"]):
    if "/highwater@" in step.get("uses", "") and not required <= step["with"].keys() <= action["inputs"].keys():
        sys.exit(f"the example's inputs do not fit the action: {sorted(step['with'])}")
