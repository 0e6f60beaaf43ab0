"""That the sweeps fail when they should. Each gets a script in the binary's place."""

import json
import tempfile
import unittest
from pathlib import Path

import claims
import commands
import scenarios
import verify
from runs import Runner


class Sweeps(unittest.TestCase):
    def runner(self, script: str, only: str = "kafka:4.1.2") -> Runner:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        binary = Path(scratch.name, "highwater")
        binary.write_text(f"#!/bin/sh\n{script}\n")
        binary.chmod(0o755)
        return Runner(binary, Path(scratch.name, "kept"), resume=False, only=only)

    def printing(self, on_kafka: object, elsewhere: object) -> Runner:
        return self.runner(
            f"""case "$*" in *kafka[:-]*) echo '{json.dumps(on_kafka)}';; *) echo '{json.dumps(elsewhere)}';; esac"""
        )

    def test_a_claim_that_kafka_settles_differently_fails(self) -> None:
        def result(outcome: str) -> object:
            outcomes = {"one": {"outcome": outcome}, "min-isr-from-brokers": {"outcome": "refuted"}}
            return {"verdict": "pass", "target": "any", "claims": outcomes}

        for on_kafka, failures in [("holds", 0), ("refuted", 1), ("not-applicable", 1)]:
            runner = self.printing(result(on_kafka), result("holds"))
            claims.table(runner)
            self.assertEqual(len(runner.failures), failures, runner.failures)

    def test_a_hazard_that_loses_only_on_kafka_fails(self) -> None:
        def result(lost: int) -> object:
            return {"hazards": {"one": {"outcome": "settled", "lost": lost, "available": True}}}

        for lost, failures in [(0, 0), (5, len(verify.CHANGES))]:
            runner = self.printing(result(lost), result(0))
            verify.table(runner)
            self.assertEqual(len(runner.failures), failures, runner.failures)

    def test_a_scenario_with_another_verdict_or_cause_on_kafka_fails(self) -> None:
        def result(verdict: str, cause: str) -> object:
            loss = {"kind": "lost-write", "permitted": verdict == "pass", "cause": cause}
            return {"verdict": verdict, "findings": [loss]}

        for verdict, cause, failures in [("violation", "usual", 0), ("pass", "usual", 1), ("violation", "other", 1)]:
            runner = self.printing(result(verdict, cause), result("violation", "usual"))
            scenarios.compare(runner, "one", [runner.run("one --target kafka:4.1.2 --seed 1")])
            self.assertEqual(len(runner.failures), failures, runner.failures)

    def test_a_command_must_end_with_a_verdict_or_begin_a_fault(self) -> None:
        begins_a_fault = """echo '{"type":"fault"}' >history.jsonl; exec sleep 600"""
        for script, failures in [("exit 1", 0), (begins_a_fault, 0), ("exit 2", 1), ("exit 3", 1)]:
            runner = self.runner(script)
            commands.outcome(runner, ["run"])
            self.assertEqual(len(runner.failures), failures, runner.failures)

    def test_commands_are_read_from_shell_blocks_only(self) -> None:
        page = """highwater prose
```sh
highwater run \\
  --app 'a b' > file   # comment
cat file | highwater check -
```
```console
$ highwater doctor
```
```text
highwater output
```"""
        self.assertEqual(commands.on_page(page), [["run", "--app", "a b"], ["check", "-"], ["doctor"]])
