"""The pages as Chromium lays them out. They hold no script, so a frame around them does the measuring."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import absent, run
from picture_sets import ONE_RANK, write_picture
from report_page import MARKUP, read_page, write_long_run

FRAME = """<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>
<iframe src="PAGE" style="width: 1200px" onload="look(this)"></iframe>
<script>
function look(frame) {
  const page = frame.contentDocument, root = page.documentElement;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const leaves = (a, b) => a.left < b.left || a.right > b.right || a.top < b.top || a.bottom > b.bottom;
  const seen = {
    height: root.scrollHeight,
    tags: [...new Set(all("body *").map((each) => each.localName))],
    pictures: all("img").map((image) => image.naturalWidth),
    classes: all(".classes tbody th").map((cell) => cell.textContent),
    legend: all(".legend li").map((item) => item.textContent),
    smallest_cell: Math.min(...all(".matrix td").map((cell) => box(cell).width)),
    scrolled_matrices: all(".matrix").filter((m) => box(m).width > box(m.parentNode).width + 1).length,
    cut_labels: all("svg text").filter((text) => leaves(box(text), box(text.ownerSVGElement))).length,
    lines: all("polyline[stroke-width='1.5']").map((line) => [line.getAttribute("stroke"), box(line).width]),
    data: all("script").map((script) => JSON.parse(script.textContent)),
    fetched: frame.contentWindow.performance.getEntriesByType("resource").map((entry) => entry.name),
    overflow: [1200, 400].map((width) => {
      frame.style.width = width + "px";
      return root.scrollWidth - root.clientWidth;
    }),
  };
  document.getElementById("seen").textContent = JSON.stringify(seen);
}
</script>"""


def look_at(page: Path, scratch: Path) -> Any:
    chromium = shutil.which("chromium")
    if not chromium:
        absent("chromium is not installed")
    frame = scratch / "frame.html"
    frame.write_text(FRAME.replace("PAGE", page.as_uri()))
    flags = [
        "--headless",
        "--disable-gpu",
        "--allow-file-access-from-files",
        f"--user-data-dir={scratch}/profile",
    ]
    flags += ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium has none for root
    command = [str(chromium), *flags, "--dump-dom", frame.as_uri()]
    (scratch / "seen.html").write_bytes(
        subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    )
    seen = json.loads(read_page(scratch / "seen.html").one("seen").text())
    assert seen["overflow"] == [0, 0] and seen["cut_labels"] == 0 and seen["fetched"] == []
    return seen


def test_a_thousand_classes_stay_readable_and_their_names_stay_text(tmp_path: Path) -> None:
    names = [*MARKUP, "W" * 250, *(f"class {number}" for number in range(995))]
    for number, name in enumerate(names):
        for split in ("train", "val"):
            write_picture(tmp_path / "data" / split / name / "0.png", number % 4, f"{split} {number}")
    out = tmp_path / "run"
    run("mnist_ddp", *ONE_RANK, "--data", tmp_path / "data", "--epochs", 2, "--out", out)

    seen = look_at(out / "report.html", tmp_path)
    assert sorted(seen["classes"]) == sorted(names) == seen["data"][0]["classes"]
    assert seen["pictures"] == [250] + [8] * 24
    assert seen["smallest_cell"] >= 20 and seen["scrolled_matrices"] == 0 and seen["height"] < 6000

    # The shown part of the matrix, with its last column, accounts for every sample of its classes.
    cells = {(truth, guess): count for truth, guess, count in seen["data"][0]["cells"]}
    rows = read_page(out).one("matrix").rows()
    shown = [sorted(names).index(name) for name in rows]
    for truth, row in zip(shown, rows.values(), strict=True):
        counts = [cells.get((truth, guess), 0) for guess in shown]
        assert [int(cell or 0) for cell in row] == [*counts, 1 - sum(counts)]


def test_many_long_runs_stay_apart(tmp_path: Path) -> None:
    names = [*MARKUP, "W" * 250, "sixth", "seventh"]
    for number, name in enumerate(names):
        write_long_run(tmp_path / name, 10**6 if number == 0 else 50_000, spike_at=7)
    run("compare_runs", *names, cwd=tmp_path)

    seen = look_at(tmp_path / "comparison.html", tmp_path)
    assert seen["legend"] == names and not {"img", "script"} & set(seen["tags"])
    colours, widths = zip(*seen["lines"][: len(names)], strict=True)
    assert (
        len(set(colours)) == len(names) and widths[0] > 400 and all(15 < width < 30 for width in widths[1:])
    )
