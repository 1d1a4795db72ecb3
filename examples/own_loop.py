"""ECL in a plain PyTorch loop, against no curriculum and a random control of equal budget.

    python examples/own_loop.py OUT

The data is generated: a scene has four shapes, each with a colour, and a question asks for the
colour of one. A fifth of the training answers are random. Give the command again to resume.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from vqa_cl.api import (
    ECL,
    Control,
    Curriculum,
    CurriculumSampler,
    Everything,
    judge_answers,
    report,
)

SHAPES = 4
COLOURS = 6
EPOCHS = 5
LR = 3e-3


def generate(size: int, noise: float) -> TensorDataset:
    """Make scenes with questions, in which the share `noise` of the answers is random."""
    colours = torch.randint(COLOURS, (size, SHAPES))
    asked = torch.randint(SHAPES, (size,))
    scenes = torch.eye(COLOURS)[colours].flatten(1) + 0.3 * torch.randn(size, SHAPES * COLOURS)
    true = colours[torch.arange(size), asked]
    answers = torch.where(torch.rand(size) < noise, torch.randint(COLOURS, (size,)), true)
    return TensorDataset(torch.cat([scenes, torch.eye(SHAPES)[asked]], dim=1), answers)


def pretrained(data: TensorDataset, seed: int) -> nn.Module:
    """Train a first model. ECL ranks samples by loss, so it needs one that knows something."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(SHAPES * (COLOURS + 1), 64), nn.ReLU(), nn.Linear(64, COLOURS))
    optimiser = torch.optim.AdamW(model.parameters(), LR)
    for _ in range(EPOCHS):
        for inputs, answers in DataLoader(data, 64, shuffle=True):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs), answers).backward()
            optimiser.step()
    return model


def finetune(
    curriculum: Curriculum, train: TensorDataset, test: TensorDataset, seed: int, out: Path
) -> None:
    """Fine-tune under the curriculum, resuming if need be, and write the run folder."""
    if (out / "results.json").exists():
        return
    model = pretrained(train, seed)
    optimiser = torch.optim.AdamW(model.parameters(), LR)

    def judge(data: TensorDataset) -> tuple[Tensor, ...]:
        """Each sample's loss, entropy and accuracy."""
        inputs, answers = data.tensors
        return judge_answers(model(inputs), answers)

    sampler = CurriculumSampler(
        curriculum, len(train), EPOCHS, seed=seed, score=lambda: judge(train)
    )
    parts: dict[str, nn.Module | torch.optim.Optimizer | CurriculumSampler]
    parts = {"model": model, "optimiser": optimiser, "sampler": sampler}
    out.mkdir(parents=True, exist_ok=True)
    saved = out / "state.pt"
    if saved.exists():
        for name, state in torch.load(saved, weights_only=True).items():
            parts[name].load_state_dict(state)

    loader = DataLoader(train, 64, sampler=sampler)
    for _ in sampler.epochs():
        for inputs, answers in loader:
            optimiser.param_groups[0]["lr"] = LR * sampler.lr_factor(decay="linear")
            losses = nn.functional.cross_entropy(model(inputs), answers, reduction="none")
            optimiser.zero_grad()
            sampler.update(losses).backward()
            optimiser.step()
        sampler.end_epoch(test=100 * judge(test)[2].mean().item())
        torch.save({name: part.state_dict() for name, part in parts.items()}, out / "state.partial")
        (out / "state.partial").replace(saved)
    sampler.write(out, model="mlp", dataset="shapes", generated=True, lr=LR)


def main(out: Path) -> None:
    """Run the three methods on three seeds, and compare them."""
    torch.manual_seed(0)
    train = generate(4000, noise=0.2)
    test = generate(2000, noise=0)
    for seed in range(3):
        ecl = out / f"ecl_seed{seed}"
        finetune(Everything(), train, test, seed, out / f"none_seed{seed}")
        finetune(ECL(), train, test, seed, ecl)
        finetune(Control(ecl), train, test, seed, ecl / "control")
    report(out)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
