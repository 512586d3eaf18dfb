"""The `lwm` entry point."""

import sys

import tyro

from . import data, train
from .console import messages


def main(args: list[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    groups = {
        "data": {"import": data.import_motion, "generate": data.generate, "benchmark": data.benchmark},
        "train": {"policy": train.policy, "world-model": train.world_model, "depth": train.depth},
    }
    try:
        tyro.extras.subcommand_cli_from_dict(groups[args[0]], args=args[1:], prog=f"lwm {args[0]}")
    except (ValueError, OSError) as error:
        messages.print(f"lwm: {error}")
        sys.exit(1)
