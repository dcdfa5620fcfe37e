"""The names under which EMB's authors save its weights."""

from collections.abc import Mapping

from torch import Tensor, nn

from vtgbench.api import TextEncoder, UserError
from vtgbench.api.renaming import load_renamed
from vtgbench.plugins.text.glove import GloVe

LAYERS = {
    "frame_encoder.frames_first": "f2f",
    "frame_encoder.words_first": "w2w",
    "frame_encoder.frames_to_words": "f2w",
    "frame_encoder.words_to_frames": "w2f",
    "frame_encoder.frames_last": "v2v",
    "frame_encoder.words_last": "vq2q",
    "proposal_encoder.proposals_first": "p2p",
    "proposal_encoder.proposals_to_words": "p2w",
    "proposal_encoder.words_to_proposals": "w2p",
    "proposal_encoder.proposals_last": "s2s",
    "proposal_encoder.words_last": "pq2q",
}
RENAMES = [
    *((rf"^{ours}\.(attention\.)?", f"encoder.{theirs}.layers.0.") for ours, theirs in LAYERS.items()),
    (r"\.(query|key|value)\.", r".attention.\1.conv1d."),
    (r"feed_forward\.(\d)", r"dense.\1.conv1d"),
    ("guide.depthwise", "guide.conv_layers.0.weight"),
    ("guide.pointwise", "guide.conv_layers.1"),
    ("guide.norm", "guide.layer_norm"),
    ("^video_input", "video_affine.linear.conv1d"),
    ("^word_input", "embedding_net.linear.conv1d"),
    ("^frame_fuser", "fuser1"),
    ("^proposal_fuser", "fuser2"),
    ("context_weight", "cq_attention.w4C"),
    ("word_weight", "cq_attention.w4Q"),
    ("product_weight", "cq_attention.w4mlu"),
    ("pool_weight", "cq_concat.weighted_pool.weight"),
    (r"\.mix", ".cq_attention.cqa_linear.conv1d"),
    (r"\.join", ".cq_concat.conv1d.conv1d"),
    ("^highlight", "highlight_layer.conv1d.conv1d"),
    (r"^(start|end)\.lstm\.forwards\.(.*)", r"predictor.\1_encoder.rnn.\2"),
    (r"^(start|end)\.lstm\.backwards\.(.*)", r"predictor.\1_encoder.rnn.\2_reverse"),
    (r"^(start|end)\.project", r"predictor.\1_encoder.dense_output.conv1d"),
    (r"^(start|end)\.classify\.(\d)", r"predictor.\1_block.\2.conv1d"),
    ("ranker.convolution", "ranker.encoders.0"),
    ("ranker.score", "ranker.predictor"),
]
UNUSED = r"word_emb|char_emb|position"  # GloVe itself, layers that their model never calls, and fixed sinusoids
UNKNOWN_WORD = "embedding_net.word_emb.unk_vec"


def adopt_emb(head: nn.Module, weights: Mapping[str, Tensor], encoder: TextEncoder | None) -> None:
    """Load the authors' checkpoint into the head, and its vector for unknown words into GloVe."""
    load_renamed(head, weights, RENAMES, UNUSED)
    if not isinstance(encoder, GloVe) or UNKNOWN_WORD not in weights:
        raise UserError("Only checkpoints that were trained on GloVe can be read, with text=glove.")
    encoder.load_state_dict({"unknown": weights[UNKNOWN_WORD]})
