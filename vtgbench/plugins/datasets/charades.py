"""Charades-STA, and the two datasets that divide its queries anew."""

from pathlib import Path
from typing import ClassVar

from vtgbench.api import Download
from vtgbench.plugins.datasets.published import (
    CHANGING,
    CHANGING_SPLITS,
    COMPOSITIONAL,
    COMPOSITIONAL_SPLITS,
    VSLNET,
    File,
    Published,
)

DURATIONS = File("charades.json", "42de4feae0ae2705d847776393637edafce6d8d47cfbf9ed19b8cd182d370155")
OFFICIAL_TABLES = ("Charades_v1_train.csv", "Charades_v1_test.csv")


def duration_files_in(folder: Path) -> list[Path]:
    """Return the files of a folder that state Charades' durations, which Charades-STA's text files lack."""
    choices = [folder / DURATIONS.name], [folder / name for name in OFFICIAL_TABLES]
    return next((paths for paths in choices if all(path.is_file() for path in paths)), [])


class Charades(Published):
    """A dataset on the videos of Charades."""

    family = "charades-sta"
    video_source = "the Charades videos from https://prior.allenai.org/projects/charades"
    feature_source = "the I3D features linked from https://github.com/26hzhang/VSLNet"


class CharadesSTA(Charades):
    """Charades-STA (Gao et al., ICCV 2017)."""

    folder = "charades-sta"
    address = f"{VSLNET}/charades"
    splits = {"train": "train", "test": "test"}
    published: ClassVar = {
        "train": File("charades_sta_train.txt", "e966fc1970cf6bc4cc73db2dd4fc10e148313810a372eef488defb0dd2ee359f"),
        "test": File("charades_sta_test.txt", "fab341679c20b0917173dcffffde367a71113fe63f3a645558cef2ebfbfefb55"),
    }

    def files(self, split: str) -> list[Download]:
        return super().files(split) + ([] if self.duration_files() else [self.download(DURATIONS)])

    def duration_files(self) -> list[Path]:
        return duration_files_in(self.root)


class CharadesCD(Charades):
    """Charades-CD, whose test moments lie elsewhere than its training moments (Yuan et al., 2021)."""

    redivides = "charades-sta"
    folder = "charades-cd"
    address = f"{CHANGING}/Charades-CD"
    splits = CHANGING_SPLITS
    published: ClassVar = {
        "train": File("charades_train.json", "e8bd49b87d6e166ba349035136396fa4bb3fbc8f85f9612544215624c7042651"),
        "val": File("charades_val.json", "05d451cbf0cc6441405d071440915974c52ea820a2627c8be4a6bbfff88cce3e"),
        "test-iid": File("charades_test_iid.json", "c75e4393425a21842abc6d5f75deb5ee64c54d38148bcd4adac7417099b82566"),
        "test-ood": File("charades_test_ood.json", "a73847ada163bfcbbad2f616311098e6139b63ca6f93f537ca41b01b81961166"),
    }


class CharadesCG(Charades):
    """Charades-CG, which tests new words and new combinations of words (Li et al., CVPR 2022)."""

    redivides = "charades-sta"
    folder = "charades-cg"
    address = f"{COMPOSITIONAL}/Charades-CG"
    splits = COMPOSITIONAL_SPLITS
    published: ClassVar = {
        "train": File("train.json", "c66556077d8b6a1fd7ee91641f994cd1341c11adfa4fc078434c9fe7a4b93d8d"),
        "test-trivial": File("test_trivial.json", "45eec9d3c46187235309344ab937a065b409cbdc3f3f9d926da6fd05302d822d"),
        "novel-composition": File(
            "novel_composition.json", "c92beda2c861bb0da356d94bba131d49e20a59d893d6e182bda1ee68a852514d"
        ),
        "novel-word": File("novel_word.json", "f3ccd59c9f18e221028138faaf9bdddb5215e2550215ca62c8f24659168eb7f3"),
    }
