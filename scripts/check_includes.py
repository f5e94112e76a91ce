"""Checks that each folder of the library includes only the folders that it may."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAY_INCLUDE: dict[str, tuple[str, ...]] = {
    "core": (),
    **dict.fromkeys(("cpu", "cuda", "comm", "io"), ("core",)),
    **dict.fromkeys(("layers", "data"), ("core", "io")),
    "launch": ("core", "cpu", "cuda", "comm"),
    "train": ("core", "cpu", "cuda", "comm", "io", "layers", "data", "launch"),
}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:<(?:ringlet/|(?=apps/|tests/))(?P<folder>[^/>]+)|(?P<quoted>"))')


def faults(library: Path) -> list[str]:
    found = []
    for path in sorted(path for folder in MAY_INCLUDE for path in library.glob(f"{folder}/**/*")):
        if path.suffix not in (".hpp", ".cpp", ".cuh", ".cu"):
            continue
        folder = path.relative_to(library).parts[0]
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            if include["quoted"]:
                found.append(f"{path}:{number}: spell includes as <ringlet/FOLDER/FILE>")
            elif include["folder"] not in (folder, *MAY_INCLUDE[folder]):
                found.append(f"{path}:{number}: {folder}/ may not include {include['folder']}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or 0)
