"""Loads weights that another codebase saved under names of its own."""

import re
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from vtgbench.errors import UserError, some

Renames = Sequence[tuple[str, str]]  # substitutions that turn our name into theirs, applied in order


def their_name(name: str, renames: Renames) -> str:
    """Translate a key of our state_dict into the other codebase's."""
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return name


def load_renamed(module: nn.Module, weights: Mapping[str, Tensor], renames: Renames, unused: str = "$^") -> None:
    """Load another codebase's `weights` into `module`, or raise a `UserError` that says what does not fit.

    Every tensor on either side needs a partner, apart from those of theirs that match the pattern `unused`.
    Shapes may differ by axes of length one, as a linear layer's and a 1 x 1 convolution's do.
    """
    state = module.state_dict()
    names = {ours: their_name(ours, renames) for ours in state if not ours.endswith("vocabulary")}
    advice = "Check the head, and its settings against those that the checkpoint was trained with."
    if missing := [name for name in names.values() if name not in weights]:
        raise UserError(f"It lacks {some(missing, 2)}. {advice}")
    if extra := [name for name in weights if name not in names.values() and not re.search(unused, name)]:
        raise UserError(f"The head has no weights that match its {some(extra, 2)}. {advice}")
    for ours, theirs in names.items():
        found, wanted = weights[theirs], state[ours]
        if found.squeeze().shape != wanted.squeeze().shape:
            raise UserError(
                f"Its {theirs} has the shape {list(found.shape)}, and this run needs {list(wanted.shape)}. "
                "Use the features, word vectors and head settings that it was trained with."
            )
        state[ours] = found.reshape(wanted.shape)
    module.load_state_dict(state)
