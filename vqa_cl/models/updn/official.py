"""The weights in a `model.pth` of the KDDAug and CSS repositories."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.models.base import ModelTask
from vqa_cl.models.updn.network import UpDn

EMBEDDING = "w_emb.emb.weight"
_NETWORK_NAMES = {
    "w_emb.emb": "encoder.embedding",
    "q_emb.rnn": "encoder.gru",
    "v_att.v_proj.main.0": "attention_regions",
    "v_att.q_proj.main.0": "attention_question",
    "v_att.linear": "attention_logit",
    "q_net.main.0": "joint_question",
    "v_net.main.0": "joint_image",
    "classifier.main.0": "classifier.hidden",
    "classifier.main.3": "classifier.output",
}
_PART_NAMES = {"weight_v": "direction", "weight_g": "gain"}
_LMH_NAMES = {
    "debias_loss_fn.smooth_param": "smoothing",
    "debias_loss_fn.bias_lin.weight": "gate.weight",
    "debias_loss_fn.bias_lin.bias": "gate.bias",
}


def import_updn(
    state: Mapping[str, Tensor], vocabulary: Vocabulary, path: Path
) -> tuple[UpDn, dict[str, Tensor]]:
    """The network, and the weights of its LMH branch if it has one."""
    words, answers = vocabulary.words, vocabulary.answers
    try:
        weights, lmh = rename_weights(state)
        rows, word_dim = weights["encoder.embedding.weight"].shape
        hidden, width = weights["attention_regions.direction"].shape
        outputs = len(weights["classifier.output.bias"])
        if (rows - 1, outputs) != (len(words), len(answers)):
            raise UserError(
                f"{path} has {rows - 1:,} words and {outputs:,} answers, but its two vocabulary "
                f"files have {len(words):,} and {len(answers):,}. Use those it was trained with."
            )
        network = UpDn(ModelTask(answers, words, width), word_dim=word_dim, hidden=hidden)
        network.load_state_dict(weights)
    except (KeyError, RuntimeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is not the UpDn of KDDAug or CSS: {error}") from error
    return network.eval(), lmh


def rename_weights(state: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """UpDn's weights and LMH's, under our names. Other training-only branches are left out."""
    network = {}
    for name, tensor in state.items():
        layer, _, part = name.rpartition(".")
        if layer in _NETWORK_NAMES:
            weight = tensor.reshape(()) if part == "weight_g" else tensor
            network[f"{_NETWORK_NAMES[layer]}.{_PART_NAMES.get(part, part)}"] = weight
    return network, {ours: state[name] for name, ours in _LMH_NAMES.items() if name in state}
