"""`vtgbench new`."""

import keyword
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

from vtgbench.api.hooks import KINDS, PROJECT
from vtgbench.cli.reply import Reply
from vtgbench.configs.sources import read_arguments
from vtgbench.errors import UserError
from vtgbench.io.files import write_text
from vtgbench.registry import Catalog

TEMPLATES = Path(__file__).parents[1] / "templates"
NAME = re.compile(r"[a-z0-9]+([-_][a-z0-9]+)*")
MAX_NAME = 40
FIRST_RUNS = {
    "head": "data=shapes backbone=pixels head=$name",
    "backbone": "data=shapes backbone=$name head=emb",
    "text": "data=shapes backbone=pixels head=emb text=$name",
    "data": "data=$name head=prior",
}


def new(arguments: Sequence[str]) -> Reply:
    """Write a package that holds one working plugin, with a recipe and a test."""
    given = {key: entry.value for key, entry in read_arguments(arguments).items()}
    out, kinds = given.pop("out", None), [kind for kind in KINDS if kind in given]
    if len(kinds) != 1 or len(given) != 1 or not isinstance(out, str | None):
        raise UserError(f"new takes one of {', '.join(f'{kind}=NAME' for kind in KINDS)}, and optionally out=FOLDER.")
    [kind], name = kinds, str(given[kinds[0]])
    if not NAME.fullmatch(name) or len(name) > MAX_NAME or name == "none":
        raise UserError(f"A name has up to {MAX_NAME} small letters, digits and hyphens, such as my-{kind}.")
    if owners := [offer.package for offer in Catalog().offers(kind) if offer.registration.name == name]:
        raise UserError(f"{owners[0]} already offers {kind}={name}. Choose another name.")
    folder = Path(out).expanduser() if out else Path(f"{PROJECT}-{name}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Name an empty or new folder with out=.")

    sources = {
        path.relative_to(TEMPLATES / part).with_suffix("").as_posix(): path.read_text(encoding="utf-8")
        for part in ("package", kind)
        for path in sorted((TEMPLATES / part).rglob("*.in"))
    }
    module = f"{PROJECT}_{name.replace('-', '_')}"
    values = {"kind": kind, "name": name, "module": module, "class": _class_name(name, sources["MODULE/KIND.py"])}
    values["run"] = Template(FIRST_RUNS[kind]).substitute(values)
    files = []
    for place, source in sources.items():
        files.append(folder / place.replace("MODULE", module).replace("KIND", kind))
        write_text(files[-1], Template(source).substitute(values))
    steps = [f"pip install -e {shlex.quote(str(folder.absolute()))}", f"{PROJECT} check {kind}={name}"]
    lines = [f"Wrote {folder}. The plugin is in {folder / module / kind}.py. Next:", *steps]
    return Reply({"folder": folder, "files": files}, "\n  ".join([*lines, f"{PROJECT} run {values['run']}"]))


def _class_name(name: str, source: str) -> str:
    """Return a class name that Python accepts, and that hides no name which the source uses."""
    label = "".join(part.capitalize() for part in re.split("[-_]", name))
    usable = label.isidentifier() and not keyword.iskeyword(label) and label not in re.findall(r"\w+", source)
    return label if usable else f"My{label}"
