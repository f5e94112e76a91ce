"""A cut, altered or oversized archive gives status 2 and a cause."""

import json
import random
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import torch
from exported_checks import export, write_batch
from handwritten_models import SIDE, Arithmetic, Arranging, Layers, Plain, Probe, Writes
from harness import run
from picture_sets import ONE_RANK

GRAPH, INDEX = "models/model.json", "data/weights/model_weights_config.json"
Members = dict[str, bytes]


class Case:
    def __init__(self, model: torch.nn.Module, folder: Path, modes: tuple[str, ...] = ("train",)) -> None:
        self.folder = folder
        write_batch(folder / "data", SIDE)
        self.content = export(model, folder / "net.pt2", SIDE, modes).read_bytes()
        with zipfile.ZipFile(folder / "net.pt2") as archive:
            self.members = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}

    def packed(self, members: Members) -> bytes:
        with zipfile.ZipFile(self.folder / "packed", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in members.items():
                archive.writestr(f"net/{name}", content)
        return (self.folder / "packed").read_bytes()

    def changed(self, member: str, change: Callable[[Any], object]) -> bytes:
        content = json.loads(self.members[member])
        change(content)
        return self.packed({**self.members, member: json.dumps(content).encode()})

    def error(self, content: bytes, may_pass: bool = False) -> str:
        path = self.folder / "damaged.pt2"
        path.write_bytes(content)
        flags = ["--model", path, "--data", self.folder / "data", "--val-fraction", 0, "--max-steps", 1]
        flags += ["--out", tempfile.mkdtemp(dir=self.folder)]
        result = run("image_ddp", *ONE_RANK, *flags, status=None, timeout=60)
        assert (may_pass and result.returncode == 0) or (
            result.returncode == 2 and "damaged.pt2" in result.stderr
        ), result
        return result.stderr


@pytest.fixture(scope="module")
def case(tmp_path_factory: pytest.TempPathFactory) -> Case:
    return Case(Plain(), tmp_path_factory.mktemp("case"))


def nodes(program: Any) -> Any:
    return program["graph_module"]["graph"]["nodes"]


def meta(index: Any) -> Any:
    return index["config"]["head.weight"]["tensor_meta"]


def sizes(*numbers: int) -> list[dict[str, int]]:
    return [{"as_int": number} for number in numbers]


def add_input(name: str, value: object) -> Callable[[Any], object]:
    return lambda program: nodes(program)[0]["inputs"].append({"name": name, "arg": value})


def test_cut_files(case: Case) -> None:
    for length in (0, 3, 100, len(case.content) // 2, len(case.content) - 1):
        assert "cut short" in case.error(case.content[:length])


def test_a_flipped_bit_fails_its_checksum(case: Case) -> None:
    weight = json.loads(case.members[INDEX])["config"]["head.weight"]["path_name"]
    for member in (GRAPH, f"data/weights/{weight}"):
        content = bytearray(case.content)
        content[content.index(case.members[member]) + 40] ^= 1
        assert "checksum" in case.error(content)


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        (GRAPH, lambda program: program["schema_version"].update(major=9), "schema version is 9"),
        (GRAPH, lambda program: program.pop("graph_module"), "graph_module"),
        (GRAPH, lambda program: nodes(program).reverse(), "before it is computed"),
        (GRAPH, lambda program: nodes(program)[0].update(target="os.system"), "os.system in"),
        (GRAPH, add_input("stride", {"as_ints": [2, 2]}), "but the graph has"),
        (GRAPH, add_input("stride", {"as_ints": [0, 0]}), "impossible"),
        (GRAPH, add_input("padding", {"as_ints": [2**40, 0]}), "out of range"),
        (GRAPH, add_input("novelty", {"as_int": 1}), "argument 'novelty' is not supported"),
        (INDEX, lambda index: index["config"].pop("head.bias"), "'head.bias', which is missing"),
        (INDEX, lambda index: index["config"]["head.bias"].update(use_pickle=True), "no pickle is run"),
        (INDEX, lambda index: index["config"]["head.bias"].update(path_name="../x"), "is missing"),
        (INDEX, lambda index: meta(index).update(dtype=10), "dtype number 10"),
        (INDEX, lambda index: meta(index).update(storage_offset={"as_int": 1}), "does not fit"),
        (INDEX, lambda index: meta(index).update(sizes=sizes(2**62, 2**62)), "does not fit"),
        (INDEX, lambda index: meta(index).update(sizes=sizes(2, 144)), "but the graph has"),
        (
            INDEX,
            lambda index: meta(index).update(sizes=sizes(2**20, 2**20), strides=sizes(0, 0)),
            "does not fit",
        ),
    ],
)
def test_altered_members(case: Case, member: str, change: Callable[[Any], object], cause: str) -> None:
    assert cause in case.error(case.changed(member, change))


def test_replaced_members(case: Case) -> None:
    weight = "data/weights/" + json.loads(case.members[INDEX])["config"]["head.bias"]["path_name"]
    for member, content, cause in [
        ("archive_format", b"pt3", "not one from torch.export.save"),
        ("byteorder", b"big", "byte order"),
        ("models/other.json", b"{}", "holds 2 programs"),
        (GRAPH, case.members[GRAPH][:999], "model.json' is damaged"),
        (GRAPH, b"[" * 200_000 + b"]" * 200_000, "model.json' is damaged"),
        (weight, b"", "does not fit the 0 bytes"),
        (weight, struct.pack("<4f", 0, 1, torch.nan, 0), "'head.bias' is not finite"),
    ]:
        assert cause in case.error(case.packed({**case.members, member: content}))


def test_a_member_that_claims_gigabytes_is_not_unpacked(case: Case) -> None:
    content = bytearray(case.packed(case.members))
    in_directory = content.rindex(f"net/{GRAPH}".encode()) - 46
    struct.pack_into("<I", content, in_directory + 24, 3 << 30)
    assert "and the limit is" in case.error(content)


def places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each container within a JSON value, with each of its keys."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys:
        if key != "metadata":
            yield value, key
            yield from places(value[key])


def assert_survives_random_changes(case: Case, member: str, count: int) -> None:
    """Some changes give another valid model. All others must be refused."""
    generator = random.Random(0)

    def change(program: Any) -> None:
        module = program["graph_module"]
        everywhere = list(places(nodes(program) if generator.random() < 0.7 else module))
        numbers = [(owner, key) for owner, key in everywhere if type(owner[key]) is int and key != "kind"]
        if generator.random() < 0.5:
            owner, key = generator.choice(numbers)
            owner[key] = generator.choice([0, 1, -1, -2, 7, 10**5, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)])
            return
        owner, key = generator.choice(everywhere)
        alike = [other[name] for other, name in everywhere if name == key]
        owner[key] = json.loads(json.dumps(generator.choice([*[generator.choice(alike)] * 4, None, [], {}])))

    errors = [case.error(case.changed(member, change), may_pass=True) for _ in range(count)]
    assert sum(map(bool, errors)) > count / 4


def test_random_changes(case: Case) -> None:
    assert_survives_random_changes(case, GRAPH, 60)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Arithmetic, Arranging, Layers, Writes])
def test_random_changes_to_every_operator(kind: type[Probe], tmp_path: Path) -> None:
    modes, member = (("train", "eval"), "models/train.json") if kind is Writes else (("train",), GRAPH)
    assert_survives_random_changes(Case(kind().built(), tmp_path, modes), member, 300)
