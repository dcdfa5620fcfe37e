"""Video ids, which files spell in several ways."""

import re

VIDEO_SUFFIXES = (
    *(".mp4", ".avi", ".mkv", ".webm", ".mov", ".m4v", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".flv", ".wmv", ".ogv", ".3gp", ".gif"),
)
# NAME_START_END, with decimal seconds or after a YouTube id, and NAME_seg_START_END.
_CLIP = re.compile(r"(.+)_\d+\.\d+_\d+\.\d+|(.+)_seg_\d+_\d+|([\w-]{11})_\d{6}_\d{6}")


def bare_id(name: str) -> str:
    """Return an id without a video file's ending or ActivityNet's `v_`."""
    stem, dot, suffix = name.rpartition(".")
    return re.sub("^(v_)+", "", stem if dot + suffix.lower() in VIDEO_SUFFIXES else name)


def bare_name(name: str) -> str:
    """Return the bare id without its folder."""
    return bare_id(name.replace("\\", "/").rpartition("/")[2])


def source_id(name: str) -> str:
    """Return the id of the source video: the bare name, without the times at which a clip was cut."""
    bare = bare_name(name)
    clip = _CLIP.fullmatch(bare)
    return clip[clip.lastindex or 0] if clip else bare
