"""Reads a report.html, and makes runs for it to show. Standard library only."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from harness import run
from picture_sets import ONE_RANK

# Names that would be markup, were they not escaped. Each can be a folder's.
MARKUP = ["<img src=x onerror=alert(1)>", "a&amp;b 'c' \"d\"", "<!--<script>", "猫 {0} %s"]


@dataclass
class Element:
    tag: str
    attributes: dict[str, str | None] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)

    def walk(self) -> Iterator["Element"]:
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.walk()

    def all(self, name: str) -> list["Element"]:
        """The elements with this tag, id or class."""
        return [
            each
            for each in self.walk()
            if name in (each.tag, each.attributes.get("id"), each.attributes.get("class"))
        ]

    def one(self, name: str) -> "Element":
        (only,) = self.all(name)
        return only

    def text(self) -> str:
        return "".join(child if isinstance(child, str) else child.text() for child in self.children)

    def rows(self) -> dict[str, list[str]]:
        """A table's body, by each row's heading."""
        rows = self.one("tbody").all("tr")
        return {row.one("th").text(): [cell.text() for cell in row.all("td")] for row in rows}

    def data(self, name: str = "eval") -> Any:
        return json.loads(self.one(f"{name}-data").text())


class TreeBuilder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("")]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = Element(tag, dict(attrs))
        self.open[-1].children.append(element)
        if tag not in ("meta", "img"):
            self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        assert self.open.pop().tag == tag

    def handle_data(self, data: str) -> None:
        self.open[-1].children.append(data)


def read_page(path: Path) -> Element:
    builder = TreeBuilder()
    builder.feed((path / "report.html" if path.is_dir() else path).read_text(encoding="utf-8"))
    return builder.open[0]


def shown_matrix(section: Element) -> list[list[int]]:
    return [[int(cell or 0) for cell in row] for row in section.one("matrix").rows().values()]


def png_of(image: Element) -> bytes:
    prefix, _, digits = str(image.attributes["src"]).partition(",")
    assert prefix == "data:image/png;base64"
    return base64.b64decode(digits, validate=True)


def write_long_run(folder: Path, steps: int, spike_at: int) -> Path:
    """A real run's folder, whose log then gets a loss that falls from 2 to 1, but is 9 at one step."""
    run("toy_ddp", *ONE_RANK, "--h", 4, "--layers", 0, "--max-steps", 1, "--out", folder)
    with (folder / "metrics.jsonl").open("w") as log:
        for step in range(1, steps + 1):
            loss = 9 if step == spike_at else 2 - step / steps
            log.write(f'{{"event":"step","step":{step},"epoch":0,"loss":{loss:.6f},"lr":0.1}}\n')
    return folder
