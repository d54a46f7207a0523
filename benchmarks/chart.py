"""Draws the chart in docs/performance.md: `python -m benchmarks.chart RESULTS > docs/cpu.svg`."""

import json
import statistics
import sys
from pathlib import Path

LEFT, SCALE, ROW = 170, 300, 16


def chart(results):
    y, shapes = 34, []
    for scene, by_recorder in results.items():
        shapes.append(f'<text x="10" y="{y + 12}" font-weight="bold">{scene}</text>')
        for name, runs in by_recorder.items():
            cores = statistics.median(run["cores"] for run in runs)
            colour = "#d9480f" if name == "recorder" else "#868e96"
            shapes += [
                f'<text x="{LEFT - 6}" y="{y + 12}" text-anchor="end">{name}</text>',
                f'<path d="M{LEFT} {y + 2}h{cores * SCALE:.0f}v12H{LEFT}z" fill="{colour}"/>',
                f'<text x="{LEFT + cores * SCALE + 6:.0f}" y="{y + 12}">{cores:.2f}</text>',
            ]
            y += ROW
        y += 10
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y}" font-size="12" '
            'font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>',
            '<text x="10" y="20" font-size="14">Cores at 1080p60, recorder plus X server</text>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(chart(json.loads(Path(sys.argv[1]).read_text())))
