"""The README's chart: the cheap p99 beside real work, without Laneway and with it.

It paints its own background, and its light colours are plain attributes. So it is right on any
page, and in a renderer that ignores the style sheet for dark pages.
"""

import math
from collections.abc import Iterator
from html import escape

from tools.publish.loads import Figures, Load, share

# For light pages, and for dark ones.
COLOURS = {
    "paper": ("#ffffff", "#0d1117"),
    "ink": ("#1f2328", "#e6edf3"),
    "faint": ("#59636e", "#9aa4af"),
    "without": ("#d9a066", "#a8763e"),
    "with": ("#0969da", "#58a6ff"),
}
WIDTH, MARGIN = 860, 24
BARS_LEFT, BARS_WIDTH = 224, 420
TOP, ROW, BAR = 112, 58, 18
LONGEST = 12  # Times idle. A longer bar ends in a point, so that it cannot flatten the others.


def shape(tag: str, colour: str, content: str = "", **attributes: float | str) -> str:
    pairs = (
        f'{key.replace("_", "-")}="{value if isinstance(value, str) else f"{value:.4g}"}"'
        for key, value in {"class": colour, "fill": COLOURS[colour][0], **attributes}.items()
    )
    return f"<{tag} {' '.join(pairs)}>{escape(content)}</{tag}>"


def text(x: float, y: float, content: str, colour: str = "ink", **style: float | str) -> str:
    return shape("text", colour, content, x=x, y=y, **style)


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return shape("rect", colour, x=x, y=y, width=width, height=height)


def millis(micros: float) -> str:
    if math.isinf(micros):
        return "Over 1% failed"
    return f"{micros / 1e3:,.{2 if micros < 1e3 else 1 if micros < 1e5 else 0}f} ms"


def heading(idles: list[float]) -> Iterator[str]:
    title = "The p99 of a DistilBERT-sized model, beside heavy work on the same GPU"
    yield text(MARGIN, 38, title, font_size=17, font_weight="bold")
    for x, colour, label in [(0, "without", "Without Laneway"), (156, "with", "With Laneway")]:
        yield box(BARS_LEFT + x, 65, 14, 14, colour)
        yield text(BARS_LEFT + x + 21, 77, label)
    yield box(BARS_LEFT + 296, 63, 2, 18, "ink")
    ends = dict.fromkeys([millis(min(idles)), millis(max(idles))])
    yield text(BARS_LEFT + 305, 77, "Idle, " + " to ".join(ends).replace(" ms to", " to"))
    yield text(WIDTH - MARGIN, 77, "Heavy work kept", text_anchor="end")


def bar(figures: Figures, colour: str, y: float, idle: float, longest: float) -> Iterator[str]:
    end = BARS_LEFT + BARS_WIDTH * min(figures.p99 / longest, 1)
    if figures.p99 > longest:
        corners = [(BARS_LEFT, y), (end, y), (end + 12, y + BAR / 2), (end, y + BAR)]
        points = " ".join(f"{a:.4g},{b:.4g}" for a, b in [*corners, (BARS_LEFT, y + BAR)])
        yield shape("polygon", colour, points=points)
        end += 12
    else:
        yield box(BARS_LEFT, y, end - BARS_LEFT, BAR, colour)
    ink, weight = ("ink", "bold") if colour == "with" else ("faint", "normal")
    x = max(end, BARS_LEFT + BARS_WIDTH * idle / longest) + 8
    yield text(x, y + 14, millis(figures.p99), ink, font_weight=weight)
    yield text(
        WIDTH - MARGIN, y + 14, share(figures.kept), ink, text_anchor="end", font_weight=weight
    )


def rows(loads: list[Load]) -> Iterator[str]:
    idles = [load.idle_p99 for load in loads]
    p99s = [each.p99 for load in loads for each in (load.control, load.laneway) if each]
    longest = min(max(*p99s, *idles), LONGEST * max(idles))
    yield from heading(idles)
    for number, load in enumerate(loads):
        y = TOP + number * ROW - 10
        yield text(MARGIN, y + BAR + 6, load.title, font_size=14)
        if load.control:
            yield from bar(load.control, "without", y, load.idle_p99, longest)
        yield from bar(load.laneway, "with", y + BAR + 2, load.idle_p99, longest)
        yield box(
            BARS_LEFT + BARS_WIDTH * load.idle_p99 / longest - 1, y - 3, 2, 2 * BAR + 8, "ink"
        )


def chart(loads: list[Load], caption: str) -> str:
    height = TOP + len(loads) * ROW + 16 if loads else 2 * MARGIN
    dark = " ".join(f".{name} {{ fill: {pair[1]} }}" for name, pair in COLOURS.items())
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" '
        'font-size="13" role="img" aria-label="Cheap latency beside heavy work">',
        f"<style>@media (prefers-color-scheme: dark) {{ {dark} }}</style>",
        box(0, 0, WIDTH, height, "paper"),
        *(rows(loads) if loads else []),
        text(MARGIN, height - 20, caption, "faint", font_size=12),
    ]
    return "\n".join([*lines, "</svg>\n"])
