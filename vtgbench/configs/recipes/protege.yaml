# Sized for a corpus of a few thousand videos. docs/methods/protege.md has the paper's settings.
backbone:
  text: {name: roberta, finetune: false}
  pretrain:
    epochs: 40
    batch_size: 32
    lr: 5e-4
    weight_decay: 0.05
    clip_norm: 1
    schedule: cosine
    warmup: 0.1

datasets:
  # Sized for a laptop, and with nothing to download.
  shapes:
    backbone:
      text: learned
      width: 64
      heads: 2
      pretrain: {epochs: 30, lr: 2e-3}
