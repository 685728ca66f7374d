"""What run.sh starts, with stand-ins for the set-up steps and for the program."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.harness import environment

SETUP = """
root=$(dirname "$0")
install_libraries() { :; }
in_build_environment() { :; }
install_model() { echo -n "download, "; model=default.gguf; }
"""


@pytest.mark.parametrize(
    ("arguments", "variable", "expected"),
    [
        ("", "", "download, run default.gguf"),
        ("--mlock", "", "download, run default.gguf --mlock"),
        ("-m my.gguf", "", "run -m my.gguf"),
        ("-c 9 --model my.gguf", "", "run -c 9 --model my.gguf"),
        ("--model=my.gguf", "", "run --model=my.gguf"),
        ("-hf owner/repo", "", "run -hf owner/repo"),
        ("", "my.gguf", "run"),
        ("synth tiny", "", "synth tiny"),
    ],
)
def test_the_default_model_is_downloaded_only_if_none_is_named(tmp_path, arguments, variable, expected):
    script = shutil.copy(Path(__file__).parents[2] / "run.sh", tmp_path)
    for name, text in {"scripts/setup.sh": SETUP, "build/headway": '#!/bin/sh\necho "$@"'}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    variables = environment({"LLAMA_ARG_MODEL": variable})
    assert subprocess.check_output([script, *arguments.split()], env=variables, text=True).strip() == expected
