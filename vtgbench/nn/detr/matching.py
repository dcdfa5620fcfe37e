"""Bipartite matching with the Hungarian method's result, but batched and with no read to the host."""

import torch
from torch import Tensor
from torch.nn import functional


@torch.no_grad()
def match(costs: Tensor, mask: Tensor) -> Tensor:
    """Assign a query to each real window at the least total cost. It needs W <= Q.

    Costs [B, Q, W] and the windows' mask [B, W] -> [B, Q, W], True where a query is assigned to a window.
    This is a dynamic programme over the queries, whose state is the set of windows assigned so far, as a bit mask.
    """
    windows, device = costs.shape[2], costs.device
    bits = 2 ** torch.arange(windows, device=device)
    states = torch.arange(2**windows, device=device)[:, None]
    # Choice 0 leaves the query out and keeps the state. Choice w + 1 comes from the state without window w.
    previous = torch.cat([states, states ^ bits], dim=1)  # [2^W, 1 + W]
    impossible = torch.where(previous <= states, 0.0, torch.inf)

    least_cost, choices = torch.where(states.T == 0, 0.0, torch.inf), []
    for query_costs in functional.pad(costs, (1, 0)).unbind(1):
        least_cost, choice = (least_cost[:, previous] + impossible + query_costs[:, None]).min(-1)  # [B, 2^W]
        choices.append(choice)

    state, chosen = (mask * bits).sum(1, keepdim=True), []  # trace back from the set of all real windows
    for choice in reversed(choices):
        chosen.append(choice.gather(1, state))
        state = previous.flatten().gather(0, (state * (1 + windows) + chosen[-1])[:, 0])[:, None]
    return torch.stack(chosen[::-1], dim=1) == torch.arange(1, windows + 1, device=device)
