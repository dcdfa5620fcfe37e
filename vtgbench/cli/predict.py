"""`vtgbench predict`."""

from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from vtgbench.api import UserError
from vtgbench.cli.reply import Reply
from vtgbench.configs.grid import single
from vtgbench.configs.sources import Entries, Entry, read_arguments
from vtgbench.configs.video import Predict
from vtgbench.registry import Catalog

AS_TYPED = ("query", "video", "run", "features", "plot")  # commas and quotes in these are only text
OF_THE_RUN = ("backbone.", "head.", "text.", "predict.")


def predict(arguments: Sequence[str]) -> Reply:
    """Find a sentence's moments in one video."""
    entries = _read(arguments)
    changes = {key: str(entries.pop(key).value) for key in list(entries) if key.startswith(OF_THE_RUN)}
    settings = single(entries, Catalog(), Predict).settings
    if settings.plot:
        from vtgbench.reports.moments import FORMATS

        if settings.plot.suffix.lower() not in FORMATS:
            raise UserError(f"plot= takes a file ending in {', '.join(FORMATS)}.")

    from vtgbench.harness.evaluate.grounder import Grounder  # after the settings, so that a slip shows at once

    found = Grounder(settings.run, settings.device, changes).ground(
        settings.video,
        settings.query,
        top_k=settings.top_k,
        window=settings.window,
        duration=settings.duration,
        features=settings.features or None,
    )
    rows = [(rank, *moment) for rank, moment in enumerate(found.moments, 1)]
    text = tabulate(rows, ["rank", "start (s)", "end (s)", "score"], floatfmt=("", ".2f", ".2f", ".4f"))
    if settings.plot:
        from vtgbench.reports.grounding import plot_grounding

        file = settings.video if settings.video and settings.video.is_file() else None
        plot_grounding(settings.plot, settings.query, file, found.moments, found.shown, found.map, found.saliency)
        text += f"\n\nPlot: {settings.plot}"
    value = {"video": settings.video, "query": settings.query, "duration": found.duration, "plot": settings.plot}
    return Reply(value | {"moments": [moment._asdict() for moment in found.moments]}, text)


def _read(arguments: Sequence[str]) -> Entries:
    typed: Entries = {}
    others = []
    for argument in arguments:
        key, equals, text = argument.partition("=")
        is_list = key == "features" and text.startswith("[") and not Path(text).exists()
        if equals and not is_list and (key in AS_TYPED or key.startswith(OF_THE_RUN)):
            if key in typed:
                raise UserError(f"{key} is given twice. This command takes one.")
            typed[key] = Entry(text)
        elif not equals and "query" in typed and not argument.lower().endswith((".yaml", ".yml")):
            raise UserError(f"'{argument}' stands alone. Put the sentence in quotes: query=\"a person sits down\".")
        else:
            others.append(argument)
    entries = read_arguments(others) | typed
    if (query := entries.get("query")) and query.sweep:  # a settings file has split the sentence at its commas
        entries["query"] = Entry(", ".join(map(str, query.value)))
    return entries
