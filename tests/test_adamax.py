import pytest
import torch

from vqa_cl.training.adamax import BlockedAdamax


@pytest.mark.parametrize("decay", [0, 0.1])
def test_adamax_in_blocks_is_torchs_bit_for_bit(decay):
    ends = []
    for kind in (torch.optim.Adamax, BlockedAdamax):
        source = torch.Generator().manual_seed(0)
        weights = [torch.randn(shape, generator=source) for shape in ((), (7,), (1001, 301))]
        optimiser = kind(weights, lr=0.01, weight_decay=decay)
        for _ in range(4):
            for weight in weights:
                weight.grad = torch.randn(weight.shape, generator=source)
            optimiser.step()
        ends.append((weights, optimiser.state_dict()["state"]))
    torch.testing.assert_close(*ends, rtol=0, atol=0)
