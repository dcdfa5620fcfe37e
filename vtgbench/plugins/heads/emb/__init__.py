"""EMB: Elastic Moment Bounding (Huang et al., ECCV 2022)."""
