# The lowest layer of settings. Defaults that name no plugin and depend on nothing are in settings.py.
# `baseline` and `train.select_by` come from the task.
text: learned

supervision:
  # Choosing a checkpoint would read timestamps.
  weak: {train.select: last}
  none: {train.select: last}

protocols:
  authors:
    train.select: test
    features.scale: none
