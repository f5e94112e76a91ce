"""An SVG chart of step times, each as a share of PyTorch's."""

from dataclasses import dataclass
from html import escape

LEFT, WIDTH, TOP, ROW = 200, 440, 44, 24
PYTORCH, RINGLET, FLOOR = "#dcdfe4", "#3b82c4", "#16324f"
LEGEND = {"PyTorch's step": PYTORCH, "Ringlet's": RINGLET, "Floor": FLOOR}


@dataclass(frozen=True)
class Bar:
    label: str
    share: float
    floor_share: float
    caption: str


def rectangle(x: float, y: float, width: float, colour: str, height: float = 16) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y + 13}" text-anchor="{anchor}">{escape(words)}</text>'


def draw_chart(bars: list[Bar]) -> str:
    scale = WIDTH / max(1, *(bar.share for bar in bars))
    width, height = LEFT + WIDTH + 130, TOP + ROW * len(bars) + 8
    shapes = [rectangle(0, 0, width, "white", height)]
    for index, (name, colour) in enumerate(LEGEND.items()):
        shapes += [rectangle(LEFT + 150 * index, 12, 16, colour), text(LEFT + 150 * index + 22, 12, name)]
    for index, bar in enumerate(bars):
        y = TOP + ROW * index
        shapes += [
            text(LEFT - 8, y, bar.label, "end"),
            rectangle(LEFT, y, scale, PYTORCH),
            rectangle(LEFT, y, scale * bar.share, RINGLET),
            rectangle(LEFT, y + 5, scale * bar.floor_share, FLOOR, 6),
            text(LEFT + WIDTH + 8, y, bar.caption),
        ]
    size = f'width="{width}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])
