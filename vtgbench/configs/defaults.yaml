# The lowest layer of settings. Defaults that name no plugin and depend on nothing are in settings.py.
text: learned
baseline: prior

supervision:
  # Choosing a checkpoint would read timestamps.
  weak: {train.select: last}
  none: {train.select: last}

protocols:
  authors:
    train.select: test
    features.scale: none
