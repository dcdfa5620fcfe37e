"""Parses the command line, and turns errors into messages and exit statuses."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name

from vtgbench import __version__
from vtgbench.api.hooks import PLUGINS_VARIABLE, PROJECT
from vtgbench.cli.reply import Reply
from vtgbench.errors import RunError, UserError, unknown

# A command's module is imported only when it is called, which keeps torch out of the quick ones.
COMMANDS = {
    "run": ("run:run", "KEY=VALUE|FILE.yaml", "train and score a run, a comma-separated sweep, or suite=NAME"),
    "demo": ("run:demo", "KEY=VALUE", "go from generated videos to a leaderboard, with no downloads"),
    "evaluate": ("evaluate:evaluate", "KEY=VALUE", "score a trained model, without training: run=FOLDER [data=NAME]"),
    "extract": ("extract:extract", "KEY=VALUE", "cache or export features: backbone=NAME data=NAME or videos=FOLDER"),
    "pretrain": ("pretrain:pretrain", "KEY=VALUE", "pre-train a backbone on narrated videos: backbone=NAME data=NAME"),
    "predict": ("predict:predict", "KEY=VALUE", "find a moment with a trained model: run=FOLDER video=FILE query=TEXT"),
    "score": ("score:score", "KEY=VALUE", "score any model's predictions: data= split= predictions=FILE [name=]"),
    "fetch": ("fetch:fetch", "KEY=VALUE", "download annotations (data=NAME) or word vectors (text=glove)"),
    "check": ("check:check", "KEY=VALUE", "find a plugin's faults, or audit data: head=|backbone=|text=|data=NAME"),
    "report": ("report:report", "FOLDER", "write FOLDER/leaderboard.{md,html,...} from the results in FOLDER (runs)"),
    "list": ("listing:listing", "KIND[=NAME]", "name the plugins and their origins, or show one's settings"),
    "new": ("new:new", "KIND=NAME", "write a package with a working plugin: head=|backbone=|text=|data=NAME [out=]"),
}
EXAMPLES = """examples:
  vtgbench demo out=runs
  vtgbench run backbone=protege head=gprank data=charades-cg
  vtgbench run backbone=features backbone.path=i3d.hdf5 head=emb,gprank data=charades-cd seed=0,1,2
  vtgbench evaluate run=runs/charades-cg/RUN data=charades-cd data.overlap=skip
  vtgbench score data=charades-cd split=test-ood predictions=FILE
  vtgbench check --plugin mine.py head=mine
  vtgbench report runs"""


def _parser() -> argparse.ArgumentParser:
    style = argparse.RawDescriptionHelpFormatter
    about = "Train and score video temporal grounding methods under one protocol."
    parser = argparse.ArgumentParser(PROJECT, description=about, epilog=EXAMPLES, formatter_class=style)
    parser.add_argument("--version", action="version", version=f"{PROJECT} {__version__}")
    parser.add_argument("--json", action="store_true", help="print one JSON value, and nothing else, to stdout")
    plugin = {"action": "append", "metavar": "FILE.py", "help": "load the plugins of a file, or of a package's folder"}
    parser.add_argument("--plugin", dest="early_plugins", default=[], **plugin)  # type: ignore[arg-type]
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (_, takes, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=EXAMPLES, formatter_class=style)
        command.add_argument("arguments", nargs="*", metavar=takes)
        command.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
        command.add_argument("--plugin", dest="plugins", default=[], **plugin)  # type: ignore[arg-type]
        if name in ("run", "demo"):
            meaning = "list the runs, what is cached and what is missing; write and download nothing"
            command.add_argument("--dry-run", dest="flags", action="append_const", const="dry_run=true", help=meaning)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Carry out a command, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a name or a query
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    logger = logging.getLogger(PROJECT)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        return _dispatch(argv)
    except (UserError, RunError) as error:
        return _complain([error])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again on exit
        return 1
    except OSError as error:
        return _complain([RunError(f"{error}. Once that is put right, the same command resumes.")])
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)


def _dispatch(argv: Sequence[str]) -> int:
    word = next((x for before, x in pairwise(["", *argv]) if not x.startswith("-") and before != "--plugin"), None)
    if word is not None and word not in COMMANDS:
        raise UserError(f"{unknown('command', word, list(COMMANDS))} See {PROJECT} --help.")
    parser = _parser()
    options, rest = parser.parse_known_args(argv)  # `rest` holds what follows a flag
    if flags := [argument for argument in rest if argument.startswith("-")]:
        raise UserError(f"Unknown option {flags[0]}. Settings are written key=value. See {PROJECT} --help.")
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    # A plugin's prints stay out of the answer.
    with _offering(options.early_plugins + options.plugins), redirect_stdout(sys.stderr):
        arguments = options.arguments + rest + (getattr(options, "flags", None) or [])
        reply: Reply = resolve_name(f"{__package__}.{COMMANDS[options.command][0]}")(arguments)
    print(reply.as_json() if options.json else reply.text, flush=True)
    return _complain(reply.errors)


@contextmanager
def _offering(files: Sequence[str]) -> Iterator[None]:
    """Offer the files' plugins for this block. They go by the environment, which workers and jobs inherit."""
    paths = [Path(file).expanduser().resolve() for file in files]
    for path in paths:
        if not ((path.suffix == ".py" and path.is_file()) or (path / "__init__.py").is_file()):
            raise UserError(f"--plugin takes a .py file or a folder with an __init__.py, and {path} is neither.")
        if os.pathsep in str(path):
            raise UserError(f"--plugin cannot take {path}, since it has a '{os.pathsep}'. Move or rename it.")
    before = os.environ.get(PLUGINS_VARIABLE)
    if paths:
        os.environ[PLUGINS_VARIABLE] = os.pathsep.join(map(str, filter(None, [before, *paths])))
    try:
        yield
    finally:
        os.environ.pop(PLUGINS_VARIABLE, None)
        os.environ.update({} if before is None else {PLUGINS_VARIABLE: before})


def _complain(errors: Sequence[Exception]) -> int:
    for error in errors:
        for problem in getattr(error, "problems", [error]):
            print(f"error: {problem}", file=sys.stderr)
    return max((2 if isinstance(error, UserError) else 1 for error in errors), default=0)
