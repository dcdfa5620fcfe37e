"""A plugin file with a head that meets the mishap named by head.mishap, in its second epoch, while `armed` exists."""

import os
import signal
import time
from pathlib import Path

import torch

from vtgbench.api import Head, Prediction


class Unlucky(Head):
    def __init__(self, inputs, *, mishap: str = "none"):
        super().__init__(inputs)
        self.mishap, self.span = mishap, torch.nn.Linear(inputs.video_dim, 2)

    def predict(self, batch):
        return Prediction(self.span(batch.video[:, :1]).sigmoid(), torch.ones(len(batch.video), 1))

    def loss(self, batch, target):
        if target.epoch == 1 and Path("armed").exists():
            if self.mishap == "bug":
                raise KeyError("a slip")
            if self.mishap == "memory":
                torch.empty(2**50)
            if self.mishap == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.mishap == "pre-emption":
                Path("armed").unlink()
                os.kill(os.getpid(), signal.SIGUSR2)
            if self.mishap == "hang":
                Path("hanging").write_text(str(os.getpid()))
                time.sleep(300)
        return (self.predict(batch).spans[:, 0] - target.window).abs().mean()
