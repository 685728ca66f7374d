"""Converts a Hugging Face checkpoint to GGUF, and prints the path of the file to load."""

import argparse
import sys
from pathlib import Path

from .checkpoint import ConversionError
from .hub import checkpoint_folder
from .writer import FORMATS, convert


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.convert", description=__doc__)
    parser.add_argument("source", help="a checkpoint's folder, or its name on the hub")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, default="q8_0", help="default: %(default)s")
    parser.add_argument("--layers", type=positive, metavar="N", help="keep only the first N layers")
    parser.add_argument("--shard-tensors", type=positive, default=0, metavar="N", help="write shards of N tensors")
    arguments = parser.parse_args()
    try:
        folder = checkpoint_folder(arguments.source)
        print(convert(folder, arguments.output, arguments.format, arguments.layers, arguments.shard_tensors))
    except KeyError as error:
        sys.exit(f"cannot convert {arguments.source}: its configuration lacks the field {error}")
    except (ConversionError, OSError, ValueError) as error:
        sys.exit(f"cannot convert {arguments.source}: {error}")


if __name__ == "__main__":
    main()
