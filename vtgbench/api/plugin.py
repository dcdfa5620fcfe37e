"""The base class of all plugins."""

from collections.abc import Iterable
from typing import Any, ClassVar

from vtgbench.api.records import Download


class Plugin:
    """The base of heads, backbones, datasets and text encoders.

    The constructor's keyword-only arguments are the plugin's settings. Keep it cheap: planning builds every plugin
    of a sweep.
    """

    version: ClassVar[int] = 1  # raise it when the same settings give another output

    def check(self) -> None:
        """Raise a `UserError` for whatever is missing, saying what to get and where to put it."""

    def downloads(self) -> Iterable[Download]:
        """List the public files that the plugin needs, for `vtgbench fetch`."""
        return ()

    def fingerprint(self) -> dict[str, Any]:
        """Return, as JSON, whatever decides the output besides the settings and the files that they name."""
        return {}

    def detail(self) -> str:
        """Return the text that tables print beside the plugin's name."""
        return ""
