"""The table's ratios as an SVG bar chart, on a logarithmic axis."""

import math
from html import escape

from benchmarks.report import amount, in_order
from benchmarks.results import Results

WIDTH, LEFT, RIGHT, TOP, STEP = 880, 350, 60, 64, 22

# It brings its own background, so it reads on a page of either colour.
STYLE = """
svg { font: 13px system-ui, sans-serif; --page: #fff; --ink: #1f2328; --rule: #d1d9e0 }
@media (prefers-color-scheme: dark) { svg { --page: #0d1117; --ink: #f0f6fc; --rule: #3d444d } }
.page { fill: var(--page, #fff) } text { fill: var(--ink, #1f2328) }
.rule { stroke: var(--rule, #d1d9e0) } .target { stroke: var(--ink, #1f2328); stroke-width: 2 }
.ahead { fill: #388bfd } .behind { fill: #db6d28 }
"""


def svg(results: Results) -> str:
    rows = {name: each for name, each in in_order(results, "table").items() if not each.failed}
    marks = [1, 10, *(mark for each in rows.values() for mark in (each.value, each.target or 1))]
    low, high = math.log10(min(marks) / 1.2), math.log10(max(marks))
    bottom = TOP + STEP * len(rows)

    def x(ratio: float) -> int:
        return round(LEFT + (math.log10(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT))

    def text(left: int, y: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{left}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    title = "How many times faster Taskferry is than each peer. A tick marks the target."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" role="img">',
        f"<title>{title}</title><style>{STYLE}</style>",
        '<rect class="page" width="100%" height="100%" rx="6"/>',
        text(WIDTH // 2, 24, title, "middle"),
    ]
    for power in range(math.ceil(low), math.floor(high) + 1):
        at = x(10**power)
        parts.append(f'<path class="rule" d="M{at} {TOP - 6}V{bottom}"/>')
        parts.append(text(at, TOP - 12, amount(10**power, "x"), "middle"))
    for line, (name, result) in enumerate(rows.items()):
        y, (start, end) = TOP + STEP * line, sorted([x(1), x(result.value)])
        kind, target = "ahead" if result.value >= 1 else "behind", x(result.target or 1)
        parts.append(text(LEFT - 10, y + 15, name, "end"))
        parts.append(f'<path class="{kind}" d="M{start} {y + 4}H{end}v14H{start}z"/>')
        if result.target:
            parts.append(f'<path class="target" d="M{target} {y + 2}v18"/>')
        parts.append(text(max(end, target) + 6, y + 15, amount(result.value, "x")))
    return "\n".join([*parts, "</svg>", ""])
