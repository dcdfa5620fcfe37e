"""`vtgbench check`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from tabulate import tabulate

from vtgbench.api import UserError
from vtgbench.api.hooks import KINDS
from vtgbench.cli.reply import Reply
from vtgbench.configs.grid import expand, single
from vtgbench.configs.recipes import DEFAULTS, override
from vtgbench.configs.settings import Check, Fetch, Settings
from vtgbench.configs.sources import Entries, read_arguments, read_yaml
from vtgbench.harness.checks.backbones import check_backbone
from vtgbench.harness.checks.dataset_stats import DatasetStats, dataset_stats
from vtgbench.harness.checks.datasets import check_dataset
from vtgbench.harness.checks.findings import Finding, Findings
from vtgbench.harness.checks.heads import check_head
from vtgbench.harness.checks.text import check_text
from vtgbench.harness.data.plugin_cache import PluginCache
from vtgbench.harness.identity import safe_name
from vtgbench.registry import Catalog
from vtgbench.registry.faults import explain
from vtgbench.reports.moments import FORMATS, plot_moments

TRIAL = DEFAULTS.with_name("check.yaml")
LEAST_RATE = 1e-3  # a recipe's rate is meant for far more steps than a check makes
DETAIL_WIDTH = 90


def check(arguments: Sequence[str]) -> Reply:
    """Find the faults of plugins, or audit a dataset."""
    catalog, entries = Catalog(), read_arguments(arguments)
    if not entries.keys() & set(KINDS):
        raise UserError(f"Say what to check: {', '.join(f'{kind}=NAME' for kind in KINDS)}.")
    models = {key: entries[key] for key in entries if key.partition(".")[0] not in ("data", "backbone", "plot", "out")}
    models = models if entries.keys() & {"head", "text"} else {}
    inputs = {key: entry for key, entry in entries.items() if key not in models}
    audit = Reply({}, "")
    checked: dict[str, Findings] = {}
    if "data" in inputs:
        audit, checked = _data(single(inputs, catalog, Check).settings, catalog)
    elif inputs:
        checked |= _backbones(inputs, catalog)
    checked |= _models(models, catalog)

    lines, problems = [audit.text], []
    for title, findings in checked.items():
        rows = [(each.status, each.check, "see below" if each.status == "failed" else each.detail) for each in findings]
        lines.append(f"{title}\n{tabulate(rows, tablefmt='plain', maxcolwidths=[None, None, DETAIL_WIDTH])}")
        problems += [f"{title}, {each.check}: {each.detail}" for each in findings if each.status == "failed"]
    value = audit.value | {
        "checks": {title: list(map(asdict, findings)) for title, findings in checked.items()},
        "problems": audit.value.get("problems", []) + problems,
    }
    errors = [UserError(*value["problems"])] if value["problems"] else []
    return Reply(value, "\n\n".join(filter(None, lines)), errors)


def _backbones(entries: Entries, catalog: Catalog) -> Iterator[tuple[str, Findings]]:
    if "backbone" not in entries:
        raise UserError(f"The setting {next(iter(entries))} needs data=NAME or backbone=NAME.")
    for config in expand({"data": read_yaml(TRIAL)["data"]} | entries, catalog, Check):
        yield _title("backbone", config.values, entries), check_backbone(config.settings.backbone, PluginCache(catalog))


def _models(entries: Entries, catalog: Catalog) -> Iterator[tuple[str, Findings]]:
    heads = expand(override(read_yaml(TRIAL), entries), catalog, Settings) if "head" in entries else []
    if "text" in entries:
        own = {key: entry for key, entry in entries.items() if not heads or key.partition(".")[0] == "text"}
        for each in expand(own, catalog, Fetch):
            yield _title("text", each.values, own), check_text(each.settings.text, PluginCache(catalog))
    for config in heads:
        settings = config.settings
        if "train.lr" not in entries:
            settings = replace(settings, train=replace(settings.train, lr=max(settings.train.lr, LEAST_RATE)))
        yield (
            _title("head", config.values, entries),
            check_head(settings, PluginCache(catalog), own_text="text" in entries),
        )


def _title(kind: str, values: dict[str, object], entries: Entries) -> str:
    """Return a plugin's name, with the settings that tell the runs of a sweep apart."""
    swept = [
        key for key, entry in entries.items() if key != kind and key in values and not isinstance(entry.value, str)
    ]
    return " ".join(f"{key}={values[key]}" for key in (kind, *swept))


def _data(settings: Check, catalog: Catalog) -> tuple[Reply, dict[str, Findings]]:
    title = f"data={settings.data.name}"
    if settings.plot and settings.plot.suffix.lower() not in FORMATS:
        raise UserError(f"plot= takes a file ending in {', '.join(FORMATS)}.")
    try:
        found = dataset_stats(settings, catalog)
    except (UserError, OSError):
        raise
    except Exception as error:
        findings = check_dataset(settings.data, catalog, None)
        if findings[-1].status != "failed":
            findings.append(Finding("reads", "failed", explain(error)))
        return Reply({}, ""), {title: findings}
    findings = check_dataset(settings.data, catalog, {split.name: split for split in found.splits})
    return _audit(settings, found), {title: findings}


def _audit(settings: Check, found: DatasetStats) -> Reply:
    name = str(settings.data.name)
    plot = settings.plot or settings.out / f"{safe_name(name)}-moments.png"
    rows = [
        {"split": split} | {key.replace("_", " "): n for key, n in counts.items()}
        for split, counts in found.counts.items()
    ]
    lines = [tabulate(rows, "keys", intfmt=","), "\n".join(found.notes)]
    moments = {
        split.name: [
            (start / split.videos[query.video].duration, end / split.videos[query.video].duration)
            for query in split.queries
            for start, end in query.windows
        ]
        for split in found.splits
        if split.labelled
    }
    if moments:
        plot_moments(moments, f"Where the moments of {name} lie", plot)
        lines.append(f"Plot: {plot}")
    value = {"splits": found.counts, "shared": found.shared, "notes": found.notes, "problems": found.problems}
    return Reply(value | {"plot": plot if moments else None}, "\n\n".join(filter(None, lines)))
