"""The parts of heads that detect moments as a set, after DETR (Carion et al., ECCV 2020) and Moment-DETR."""
