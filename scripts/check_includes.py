"""Checks that each folder of the library includes only the folders that it may."""

import re
import sys
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[1] / "ringlet"
MIDDLE = ("cpu", "cuda", "comm", "layers", "data")
MAY_INCLUDE = {"core": (), **dict.fromkeys(MIDDLE, ("core",)), "train": ("core", *MIDDLE)}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:<ringlet/(?P<folder>[^/>]+)|(?P<quoted>"))')


def faults(library: Path) -> list[str]:
    found = []
    for path in sorted(library.glob("*/**/*")):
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
    sys.exit("\n".join(faults(LIBRARY)) or 0)
