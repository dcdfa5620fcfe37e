"""ActivityNet Captions, and the two datasets that divide its queries anew."""

from typing import ClassVar

from vtgbench.plugins.datasets.published import (
    CHANGING,
    CHANGING_SPLITS,
    COMPOSITIONAL,
    COMPOSITIONAL_SPLITS,
    VSLNET,
    File,
    Published,
)


class Captions(Published):
    """A dataset on the videos of ActivityNet Captions."""

    family = "activitynet"
    video_source = "the ActivityNet videos from http://activity-net.org/download.html"
    feature_source = "the I3D or C3D features linked from https://github.com/26hzhang/VSLNet"


class ActivityNet(Captions):
    """ActivityNet Captions (Krishna et al., ICCV 2017). `val` is val_1 and `test` is val_2, on the same videos."""

    folder = "activitynet"
    address = f"{VSLNET}/activitynet"
    splits = {"train": "train", "val": "val", "test": "test"}
    published: ClassVar = {
        "train": File("train.json", "7e887dd0fc85bd173358caf2c1e9adb6f79a8aa28d129ada22d89e7c6b23d49d"),
        "val": File("val_1.json", "66834fea850b62fd69ec8c23295abae82f6a26518d0353ddd59d98778dbadb0a"),
        "test": File("val_2.json", "37df50829c22e913b369af18c0bfb82277257f037082df3781d4dfc20c35f80d"),
    }


class ActivityNetCD(Captions):
    """ActivityNet-CD, whose test moments lie elsewhere than its training moments (Yuan et al., 2021)."""

    redivides = "activitynet"
    folder = "activitynet-cd"
    address = f"{CHANGING}/ActivityNet-CD"
    splits = CHANGING_SPLITS
    published: ClassVar = {
        "train": File("anet_train.json", None),
        "val": File("anet_val.json", "4f772595ac7717f7b269f7b71dac5cbe7308159fbea5f8946e4aadae27fadbef"),
        "test-iid": File("anet_test_iid.json", "8b281eee04bc61f9282445d4ec343f647c54024e66e50d657a7d440584004c5b"),
        "test-ood": File("anet_test_ood.json", "a374c9992b1c8940070e00aec0e5d9e12fe3888e03ccc60d2db41c4baec8b5da"),
    }


class ActivityNetCG(Captions):
    """ActivityNet-CG, which tests new words and new combinations of words (Li et al., CVPR 2022)."""

    redivides = "activitynet"
    folder = "activitynet-cg"
    address = f"{COMPOSITIONAL}/ActivityNet_CG"
    splits = COMPOSITIONAL_SPLITS
    published: ClassVar = {
        "train": File("train.json", "31a6e0aa938f1f0d469bcb8d5492de7f9e9f77f74ba5676772db052057e26102"),
        "test-trivial": File("test_trivial.json", "32c4d12ff1cdf35f4b48cf4d93bbb2c71beb802d693f57e0afc90347aaa937a4"),
        "novel-composition": File(
            "novel_composition.json", "d44d2c456974a4661bf14008d6316926e3b04d7ab9d48ed694861dc28602fe1b"
        ),
        "novel-word": File("novel_word.json", "74e071738ece6d75ab1237c04a9a8cdebc939d3d65b015181596a84ae14f782c"),
    }
