"""Builds this machine's release archive and its checksum, under target/archives/. Run it from the project's root."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

COMPLETIONS = {"bash": "highwater.bash", "fish": "highwater.fish", "zsh": "_highwater"}
DOCUMENTS = ["LICENSE", "README.md", "ARCHITECTURE.md", "action.yml", "docs", "examples", "results", "scenarios"]
NOTICE = re.compile(r"(un)?licen[cs]e|copying|notice", re.IGNORECASE)
PERMISSIVE = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MIT", "Unicode-3.0", "Zlib"}


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_permissive(licence: str) -> bool:
    """Of an SPDX expression. Each part that is required must offer a permissive choice."""
    return all(PERMISSIVE & set(re.split(r"[ /()]+", part)) for part in licence.split(" AND "))


def notices(packages: list[dict[str, Any]]) -> Iterator[str]:
    """Each dependency's licence files, with those of the C libraries that it carries."""
    for package in packages:
        # A package that states none in its manifest names its file for it, as in LICENSE-MIT.
        licence = package["license"] or str(package["license_file"]).removeprefix("LICENSE-")
        if not is_permissive(licence):
            sys.exit(f"{package['name']} is under {licence}, which may not allow this archive")
        yield f"{'=' * 80}\n{package['name']} {package['version']}: {licence}\n"
        folder = Path(package["manifest_path"]).parent
        for file in sorted([*folder.glob("*"), *folder.glob("*/*")]):
            if NOTICE.match(file.name) and file.is_file() and file.suffix != ".rs":
                yield f"--- {file.relative_to(folder)}\n{file.read_text(errors='replace')}"


def fill(folder: Path, binary: Path, dependencies: list[dict[str, Any]]) -> None:
    for name in output("git", "ls-files", "-z", *DOCUMENTS).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(name, folder / name)
    shutil.copy(binary, folder)
    (folder / "THIRD-PARTY-NOTICES.txt").write_text("\n".join(notices(dependencies)))
    (folder / "completions").mkdir()
    for shell, name in COMPLETIONS.items():
        (folder / "completions" / name).write_text(output(binary, "completions", shell))
    output(binary, "man", "--out", folder / "man1")


def main() -> None:
    output("cargo", "build", "--release", "--locked")
    host = output("rustc", "--print", "host-tuple").strip()
    metadata = json.loads(output("cargo", "metadata", "--format-version=1", "--locked", "--filter-platform", host))
    target = Path(metadata["target_directory"])
    binary = target / "release" / "highwater"
    name = f"highwater-{output(binary, '--version').split()[1]}-{host}"
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch, name), binary, [package for package in metadata["packages"] if package["source"]])
        archive = Path(shutil.make_archive(str(target / "archives" / name), "gztar", scratch, name, owner="root"))
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    Path(f"{archive}.sha256").write_text(f"{checksum}  {archive.name}\n")
    print(archive)


main()
