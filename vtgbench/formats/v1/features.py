"""Finds the features that a third-party backbone cached, whose folder was named after its source's bytes too."""

import hashlib
from collections.abc import Iterable
from typing import Any

from vtgbench.api.digests import digest


def feature_folder(identity: dict[str, Any], sources: Iterable[bytes]) -> str:
    """Return the folder's name, from the backbone's settings, version and fingerprint and its source files."""
    return digest(identity | {"source": digest(sorted(hashlib.sha256(source).hexdigest() for source in sources))})
