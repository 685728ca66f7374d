"""Each folder of src/ includes only itself and the folders of earlier rows."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src"
ROWS = [
    ["base"],
    ["os"],
    ["quant"],
    ["gguf", "text"],
    ["ops"],
    ["cpu", "cuda"],
    ["tables", "experts"],
    ["models"],
    ["engine", "synth"],
    ["chat"],
    ["server"],
    ["bench", "hub"],
    ["cli"],
]
ROW_OF = {layer: index for index, row in enumerate(ROWS) for layer in row}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)


def forbidden_includes(layer, text):
    def is_forbidden(header):
        used = header.split("/")[0]
        return ".." in header or (used != layer and ROW_OF.get(used, -1) >= ROW_OF[layer])

    return list(filter(is_forbidden, INCLUDE.findall(text)))


def test_the_rule_refuses_later_rows_neighbours_and_detours():
    headers = ["vector", "fmt/core.h", "ops/ops.h", "cpu/pool.h", "cuda/device.h", "engine/engine.h", "../cli/flags.h"]
    assert forbidden_includes("cpu", "\n".join(f'#include "{header}"' for header in headers)) == headers[-3:]


def test_every_folder_has_a_row():
    assert {folder.name for folder in SOURCE.iterdir()} == set(ROW_OF)


def test_includes_point_to_earlier_rows():
    found = [
        f"{file.relative_to(SOURCE)} includes {header}"
        for layer in ROW_OF
        for file in (SOURCE / layer).rglob("*")
        if file.suffix in (".h", ".cpp", ".cuh", ".cu")
        for header in forbidden_includes(layer, file.read_text(encoding="utf-8"))
    ]
    assert found == []
