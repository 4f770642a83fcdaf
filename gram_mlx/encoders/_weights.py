"""The names of a checkpoint's weights, translated to those of our own networks."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class WeightNames(NamedTuple):
    #: Regular expressions and their replacements, applied in order.
    substitutions: dict[str, str]
    #: Matches the weights that we do not run, such as those of a head.
    unused: str

    def translate(self, stored: Iterable[str]) -> dict[str, str]:
        """Our name for each stored weight that we run, mapped to the stored name."""
        names = {}
        for theirs in stored:
            if not re.match(self.unused, ours := theirs):
                for pattern, replacement in self.substitutions.items():
                    ours = re.sub(pattern, replacement, ours)
                names[ours] = theirs
        return names


BERT = WeightNames(
    {
        r"^bert\.": "",
        r"\.gamma$": ".weight",
        r"\.beta$": ".bias",
        r"^embeddings\.(\w+)_embeddings": r"\1",
        r"^embeddings\.LayerNorm": "norm",
        r"^encoder\.layer\.": "layers.",
        r"attention\.self\.": "",
        r"attention\.output\.dense": "mix",
        r"attention\.output\.LayerNorm": "norm1",
        r"intermediate\.dense": "up",
        r"output\.dense": "down",
        r"output\.LayerNorm": "norm2",
    },
    unused=r"(bert\.)?(pooler|cls|classifier|qa_outputs)\.|.*\.(position|token_type)_ids$",
)
DINOV2 = WeightNames(
    {
        r"^dinov2\.": "",
        r"^embeddings\.patch_embeddings\.projection": "patches",
        r"^embeddings\.(cls_token|position)(_embeddings)?": r"\1",
        r"^layernorm": "norm",
        r"^encoder\.layer\.": "layers.",
        r"attention\.attention\.": "",
        r"attention\.output\.dense": "mix",
        r"layer_(scale\d)\.lambda1": r"\1",
        r"mlp\.(fc1|weights_in)": "up",
        r"mlp\.(fc2|weights_out)": "down",
    },
    unused=r"classifier\.|.*\.mask_token$",
)
WHISPER = WeightNames(
    {
        r"^(model\.)?encoder\.": "",
        r"^embed_positions": "position",
        r"self_attn\.q_proj": "query",
        r"self_attn\.k_proj": "key",
        r"self_attn\.v_proj": "value",
        r"self_attn\.out_proj": "mix",
        r"self_attn_layer_norm": "norm1",
        r"final_layer_norm": "norm2",
        r"fc1": "up",
        r"fc2": "down",
    },
    # All but the encoder, and the encoder's last normalisation.
    unused=r"(?!(model\.)?encoder\.)|.*encoder\.layer_norm\.",
)
