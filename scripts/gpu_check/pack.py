"""Puts into a bundle what `rebuild` needs: the programs' objects, their sources, and how they were made.

python3 -m gpu_check.pack BUILD BUNDLE PROGRAM...
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

from gpu_check.rebuild import digest, sources_in

ROOT = Path(__file__).resolve().parents[2]
PACKED_HEADERS = re.compile(r"/include/((fmt|doctest|nlohmann|CLI|boost)/.*)")
# The other machine's compilers may warn of other things, and its toolkit lies elsewhere.
DROPPED = re.compile(r"-MD|-Werror.*|-Winvalid-pch|-Wl,(-rpath|--dependency-file).*|-L/.*|-isystem=.*")
DROPPED_WITH_VALUE = ("-MT", "-MF", "-o", "-c", "-isystem")


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def copy(file: Path, target: Path) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


class Packer:
    def __init__(self, build: Path, bundle: Path) -> None:
        self.build, self.bundle = build, bundle
        edges = json.loads(output_of("ninja", "-C", build, "-t", "compdb"))
        self.commands = {edge["output"]: edge["command"] for edge in edges}
        self.inputs: dict[str, list[str]] = {}
        for block in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
            heading, *lines = block.splitlines()
            self.inputs[heading.partition(": #")[0]] = [line.strip() for line in lines]
        self.plan: dict[str, Any] = {"objects": {}, "archives": {}, "programs": {}, "digests": {}}
        self.plan["sources"] = sources_in(ROOT)
        self.add_input = cache(self._add_input)

    def words(self, output: str, tool: str) -> list[str]:
        """The command of `tool` that makes `output`, without ccache and what the shell does around it."""
        words = [*shlex.split(self.commands[output]), "&&"]
        start = next(index for index, word in enumerate(words) if re.fullmatch(tool, Path(word).name))
        return words[start : words.index("&&", start)]

    def compiler_words(self, output: str) -> tuple[str, list[str]]:
        compiler, *words = self.words(output, r"nvcc|.*\+\+[-\d]*")
        kept = [
            word.replace(str(self.build), "@BUILD@").replace(str(ROOT), "@TREE@")
            for before, word in zip(["", *words], words, strict=False)
            if before not in DROPPED_WITH_VALUE
            and word not in DROPPED_WITH_VALUE
            and not DROPPED.fullmatch(word)
        ]
        return "nvcc" if compiler.endswith("nvcc") else "g++", kept

    def _add_input(self, name: str) -> str | None:
        """Returns its path in the tree, if it is the project's."""
        file = (self.build / name).resolve()
        if file.is_relative_to(self.build):
            if file.suffix != ".gch":
                copy(file, self.bundle / "build" / file.relative_to(self.build))
        elif file.is_relative_to(ROOT):
            copy(file, self.bundle / "ringlet" / file.relative_to(ROOT))
            self.plan["digests"][str(file.relative_to(ROOT))] = digest(file)
            return str(file.relative_to(ROOT))
        elif found := PACKED_HEADERS.search(str(file)):
            copy(file, self.bundle / "include" / found[1])
        return None

    def add_object(self, output: str) -> None:
        if output in self.plan["objects"]:
            return
        compiler, flags = self.compiler_words(output)
        headers = [word.removeprefix("@BUILD@/") for word in flags if word.endswith(".hxx")]  # precompiled
        names = [
            *self.inputs[output],
            *headers,
            *(name for one in headers for name in self.inputs[f"{one}.gch"]),
        ]
        inputs = list(dict.fromkeys(filter(None, map(self.add_input, names))))
        source = next(name for name in inputs if name.endswith((".cpp", ".cu")))
        self.plan["objects"][output] = {
            "compiler": compiler,
            "flags": flags,
            "source": source,
            "inputs": inputs,
        }
        target = self.bundle / "build" / output
        target.parent.mkdir(parents=True, exist_ok=True)
        output_of("strip", "--strip-debug", "-o", target, self.build / output)

    def add_linked(self, word: str) -> str:
        """Packs what a word of a link command names. Returns the word for the other machine."""
        path = Path(word)
        if word.startswith("-"):
            return word
        if word.endswith(".o"):
            self.add_object(word)
        elif not path.is_absolute():
            self.plan["archives"][word] = list(map(self.add_linked, self.words(word, r".*ar")[3:]))
        elif found := re.match(r"lib(cudart_static|pthread|dl|rt|m)\.", path.name):
            return f"-l{found[1]}"
        elif word.endswith(".a"):
            copy(path, self.bundle / "build" / path.name)
            return path.name
        else:
            name = re.findall(r"SONAME +(\S+)", output_of("objdump", "-p", path))[0]
            copy(path, self.bundle / "lib" / name)
            return f"-l:{name}"
        return word

    def pack(self, programs: list[str]) -> None:
        for program in programs:
            self.plan["programs"][program] = list(
                map(self.add_linked, self.compiler_words(f"bin/{program}")[1])
            )
        (self.bundle / "build" / "plan.json").write_text(json.dumps(self.plan))


if __name__ == "__main__":
    Packer(Path(sys.argv[1]), Path(sys.argv[2])).pack(sys.argv[3:])
