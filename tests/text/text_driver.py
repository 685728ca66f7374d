"""Runs src/text through driver/main.cpp, and the references that it is compared with."""

import json
import os
import subprocess
from pathlib import Path

import jinja2
from huggingface_hub import hf_hub_download
from transformers.utils.chat_template_utils import _compile_jinja_template

ROOT = Path(__file__).resolve().parents[2]
DRIVER = ROOT / os.environ.get("HEADWAY_BUILD", "build") / "text_driver"


def run_driver(job):
    done = subprocess.run([DRIVER], input=json.dumps(job).encode(), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def smollm2_file(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name)).read_text(encoding="utf-8")


def render_reference(template, variables):
    try:
        return {"text": _compile_jinja_template(template).render(**variables)}
    except Exception as error:
        return {"raised": str(error)} if type(error) is jinja2.TemplateError else {"error": repr(error)}


def assert_renders_match(renders):
    """Errors may be worded differently. Returns the results, one for each (template, variables)."""
    results = run_driver({"renders": [{"template": source, "variables": variables} for source, variables in renders]})
    differences = []
    for (source, variables), ours in zip(renders, results, strict=True):
        theirs = render_reference(source, variables)
        if ours != theirs and not ("error" in ours and "error" in theirs):
            differences.append(f"{source[:200]!r}\n  ours:   {ours}\n  Jinja2: {theirs}")
    assert not differences, "\n".join(differences[:20])
    return results
