"""Draws each row of the speed targets as a share of its "must". A later file's rows replace an earlier one's.

python3 -m scripts.targets.plot targets.json --peer 1=218 > docs/targets.svg
"""

import argparse
import json
import sys
from html import escape
from pathlib import Path

from scripts.targets.rows import PEER_HELP, ROWS, Row, read_peer

LEFT, TOP, LINE, WIDTH = 310, 66, 22, 1040
PER_MUST = 180  # pixels
LONGEST = 2.25  # of must; a longer bar ends in a point, and a farther aim has no mark
MET, SHORT = "#4477aa", "#ee7733"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def place(share: float) -> int:
    return round(LEFT + PER_MUST * min(share, LONGEST))


def columns(y: int, *cells: str) -> list[str]:
    return [text(WIDTH - 220 + 105 * index, y, cell, "end") for index, cell in enumerate(cells)]


def bar(row: Row, figure: float, y: int) -> list[str]:
    share, aim = row.of_must(figure), row.of_must(row.aim)
    point = 8 if share > LONGEST else 0
    return [
        text(36, y + 12, row.name, "end"),
        text(44, y + 12, row.title),
        f'<path d="M{LEFT} {y}H{place(share)}l{point} 8l-{point} 8H{LEFT}z" fill="{MET if share >= 1 else SHORT}"/>',
        f'<path d="M{place(aim)} {y + 3}l5 5l-5 5l-5-5z" stroke="white"/>' if aim <= LONGEST else "",
        *columns(y + 12, *map(row.show, (figure, row.must, row.aim))),
    ]


def draw(figures: list[tuple[Row, float]], title: str) -> str:
    bottom = TOP + LINE * len(figures)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 10}" font-family="sans-serif"'
        ' font-size="13"><rect width="100%" height="100%" fill="white"/>',
        text(12, 20, title),
        text(
            12,
            38,
            "Each row as a share of “must”; ◆ is “aim”. Longer is better, also for times. An x is a ratio to a peer.",
        ),
        *(text(place(share), TOP - 8, f"{share:.0%}", "middle") for share in (0, 0.5, 1, 1.5, 2)),
        *columns(TOP - 8, "Measured", "Must", "Aim"),
        *(part for index, (row, figure) in enumerate(figures) for part in bar(row, figure, TOP + LINE * index)),
        f'<path d="M{place(1)} {TOP - 4}V{bottom}" stroke="black"/></svg>',
    ]
    return "\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", metavar="JSON")
    parser.add_argument("--peer", type=read_peer, action="extend", nargs="+", metavar="ROW=RATE", help=PEER_HELP)
    given = parser.parse_args()
    results = [json.loads(file.read_bytes()) for file in given.files]
    measured = {name: row for each in results for name, row in each["rows"].items()}
    peers = {name: rate for each in results for name, rate in each["peers"].items()} | dict(given.peer or [])

    figures = []
    for row in ROWS:
        if row.name not in measured:
            print(f"row {row.name} was not measured", file=sys.stderr)
        elif (figure := row.figure(measured[row.name]["cases"], peers.get(row.name))) is None:
            print(f"row {row.name} needs --peer {row.name}=RATE", file=sys.stderr)
        else:
            figures.append((row, figure))
    devices = dict.fromkeys(measured[row.name]["device"].removeprefix("CUDA0, ") for row, _ in figures)
    models = "Shrunken stand-in" if any(each["tiny"] or each["layers"] for each in results) else "Stand-in"
    sys.stdout.buffer.write(draw(figures, f"{models} weights on {'; '.join(devices)}").encode())


if __name__ == "__main__":
    main()
