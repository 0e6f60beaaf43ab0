"""What --resume may reuse. Run it from the project's root: python3 -m unittest discover scripts/measure."""

import tempfile
import unittest
from pathlib import Path

from runs import Runner


class Resume(unittest.TestCase):
    def test_a_kept_run_stands_only_for_its_own_command(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            binary = Path(scratch, "prints-its-verb")
            binary.write_text('#!/bin/sh\nprintf \'{"verb": "%s"}\' "$1"\n')
            binary.chmod(0o755)
            runner = Runner(binary, Path(scratch, "kept"), resume=True, only="")
            verbs = ["run", "claims", "verify"]

            def answers() -> list[str]:
                return [runner.run("--seed 1", verb).result["verb"] for verb in verbs]

            self.assertEqual(answers(), verbs)
            binary.unlink()
            self.assertEqual(answers(), verbs)
