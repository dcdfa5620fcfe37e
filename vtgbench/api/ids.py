"""Video ids, which files spell in several ways."""

import re

VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".webm", ".mov")


def bare_id(name: str) -> str:
    """Without a video file's ending, or ActivityNet's `v_`."""
    stem, dot, suffix = name.rpartition(".")
    return re.sub("^(v_)+", "", stem if dot + suffix.lower() in VIDEO_SUFFIXES else name)
