"""ProTéGé: untrimmed pre-training of video features (Wang et al., CVPR 2023)."""
