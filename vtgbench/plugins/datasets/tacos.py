"""TACoS (Regneri et al., TACL 2013), in the version that 2D-TAN and VSLNet use."""

from typing import ClassVar

from vtgbench.plugins.datasets.published import VSLNET, File, Published


class TACoS(Published):
    """TACoS: long cooking videos with short moments."""

    folder = "tacos"
    address = f"{VSLNET}/tacos"
    video_source = "the videos of MPII Cooking Composite Activities, from the Max Planck Institute for Informatics"
    feature_source = "the I3D or C3D features linked from https://github.com/26hzhang/VSLNet"
    splits = {"train": "train", "val": "val", "test": "test"}
    published: ClassVar = {
        "train": File("train.json", "ee5e1527885122f0d3cf1dbfcf0efb0de0c54f8290937fe3ff8b5844742112e9"),
        "val": File("val.json", "f8f350e5727e8c0ab3ca2a5d4df93027dcd0546aebe8e2087ae220c850db59fe"),
        "test": File("test.json", "1c64c8a5ada2b812ee7e230d1577139c5ee8e1e5d9ae2141479c980a0c3fb847"),
    }
