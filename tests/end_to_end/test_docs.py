"""The README's commands run, and the docs' links lead somewhere."""

import re
import shlex
import subprocess

import pytest
import report
from harness import BUILD, ROOT, environment, program, write_digits
from picture_sets import write_classes, write_picture
from results import Results
from tiny_gpt2 import write_model, write_prompts

# Added to the README's lines, to keep them short.
LIMITS = {
    "mnist_ddp": ["--max-steps", "1"],
    "image_ddp": ["--max-steps", "1"],
    "gpt2_ddp": ["--max-steps", "1"],
    "toy_ddp": ["--max-steps", "3"],
    "run.sh": ["--max-steps", "1"],
}


def readme_commands():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    return [
        shlex.split(line, comments=True)
        for block in blocks
        for line in block.replace("\\\n", "").splitlines()
    ]


def test_the_readmes_commands_run(tmp_path):
    write_digits(tmp_path / "datasets", train=20, test=10)
    write_classes(tmp_path / "tiny-imagenet-200")
    write_picture(tmp_path / "photo.png", 0)
    write_model(tmp_path / "gpt2")
    write_prompts(tmp_path / "prompts.txt", 20)
    write_prompts(tmp_path / "shakespeare.txt", 100)
    commands = readme_commands()
    assert len(commands) >= 10
    for path, *flags in commands:
        name = path.split("/")[-1]
        # test.sh is what runs this test, and run.sh knows only build/.
        if name == "test.sh" or (name == "run.sh" and BUILD != ROOT / "build"):
            continue
        limits = [] if {"--predict", "--generate"} & set(flags) else LIMITS.get(name, [])
        words = [ROOT / path if name == "run.sh" else program(name), *flags, *limits]
        env = environment(CUDA_VISIBLE_DEVICES="") if "sim" not in flags else environment()
        result = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=1800)
        assert result.returncode == 0, f"{words}\n{result.stderr}"
        assert result.stdout


def test_the_readmes_figures_are_those_of_the_benchmark():
    figures = report.summary(Results(ROOT / "docs" / "performance.json"))
    assert f"{report.BEGIN}\n\n{figures}{report.END}" in (ROOT / "README.md").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
