"""The `lwm` entry point. It imports only the chosen command, so that `lwm --help` does not wait for torch."""

import argparse
import sys
from importlib.metadata import version
from pkgutil import resolve_name

_COMMANDS: dict[str, tuple[str, str]] = {
    "demo": ("demo:demo", "record an episode and compare the agents, in about a minute"),
    "play": ("play:play", "click waypoints on a local web page"),
    "eval": ("evaluate:evaluate", "compare agents on the same tasks, with intervals"),
    "suites": ("suites:suites", "run agents on the suites, beside the stored baselines"),
    "report": ("evaluate:report", "write an evaluation's tables and page again"),
    "reproduce": ("reproduce:reproduce", "run the paper's experiments"),
    "data": ("data:COMMANDS", "import Nymeria or motion capture, and make, split or look at datasets"),
    "train": ("train:train", "train a policy or a world model"),
    "rl": ("rl:COMMANDS", "train a Stable-Baselines3 agent, or export episodes for Minari"),
    "bench": ("bench:bench", "time our fast paths against the paper's recipe, and every interface"),
}


def main(args: list[str] | None = None) -> None:
    """Run the command in `args`, by default the process's own."""
    args = sys.argv[1:] if args is None else args
    parser = argparse.ArgumentParser("lwm", description="Plan inside a frozen first-person world model.")
    parser.add_argument("--version", action="version", version=version("lwm-gym"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(args[:1] or ["--help"]).command
    import tyro

    from .console import messages

    try:
        command = resolve_name(f"{__package__}.{_COMMANDS[name][0]}")
        if name == "train":
            command(args[1:])
        else:
            run = tyro.extras.subcommand_cli_from_dict if isinstance(command, dict) else tyro.cli
            run(command, args=args[1:], prog=f"lwm {name}")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        messages.print(f"lwm: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        messages.print("lwm: stopped; what was finished is kept")
        sys.exit(130)
