"""Training the last blocks of a vision transformer under a sigmoid head (Wu et al., section IV-A)."""

import copy
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from mmc_exporter.encoders.vision_model import VisionModel, best_device, best_dtype
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.pixels.pictures import Picture
from mmc_exporter.progress import progress

log = logging.getLogger(__name__)

Rows = NDArray[np.intp]

PLATEAU_EPOCHS = 2
PROBE_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    blocks: int
    epochs: int
    learning_rate: float
    batch_size: int
    seed: int


@dataclass(frozen=True)
class Trained:
    head: torch.nn.Linear
    epoch: int  # the one with the lowest validation loss, whose weights the model is left with
    frozen_logits: NDArray[np.float32]  # (images, outputs)
    tuned_logits: NDArray[np.float32]


def train(
    model: VisionModel,
    pictures: Sequence[Picture],
    labels: NDArray[np.float32],
    training: Rows,
    validation: Rows,
    recipe: Recipe,
    scratch: Path,
) -> Trained:
    """Fine-tune `model` in place. Only the labels of `training` and `validation` are read.

    The frozen blocks give the same output in every epoch, so they run once, into a nameless file under `scratch`.
    """
    device = best_device()
    torch.manual_seed(recipe.seed)
    rng = np.random.default_rng(recipe.seed)
    blocks = _blocks(model.to(device).eval().requires_grad_(False), recipe.blocks)
    trainable = blocks[-recipe.blocks :]
    truth = torch.from_numpy(labels).to(device)
    frozen, states = _run_frozen(model, trainable[0], pictures, recipe.batch_size, scratch)
    probe = _linear_probe(frozen, truth, training, validation)

    head = torch.nn.Linear(frozen.shape[1], labels.shape[1], device=device)
    learning = torch.nn.ModuleList([trainable, head]).requires_grad_(True)
    optimiser = torch.optim.Adam(learning.parameters(), lr=recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=PLATEAU_EPOCHS)

    def features(rows: Rows) -> torch.Tensor:
        with _starting_at(blocks, recipe.blocks, torch.from_numpy(states[rows]).to(device)), _mixed_precision():
            return model([pictures[row] for row in rows])

    @torch.no_grad()
    def predict(rows: Rows) -> torch.Tensor:
        learning.eval()
        return torch.cat([head(features(batch)) for batch in _batches(rows, recipe.batch_size)])

    first = np.arange(min(recipe.batch_size, len(pictures)))
    if not torch.cosine_similarity(features(first), frozen[: len(first)]).min() > 0.999:
        raise _unsupported_architecture(model)

    best_loss, best_epoch, best_weights = np.inf, 0, {}
    with progress("Fine-tuning", recipe.epochs * len(training)) as advance:
        for epoch in range(1, recipe.epochs + 1):
            learning.train()
            for batch in _batches(rng.permutation(training), recipe.batch_size):
                optimiser.zero_grad()
                _loss(head(features(batch)), truth[batch]).backward()
                optimiser.step()
                advance(len(batch))
            loss = _loss(predict(validation), truth[validation]).item()
            schedule.step(loss)
            log.debug("Epoch %d: validation loss %.4f, learning rate %g", epoch, loss, schedule.get_last_lr()[0])
            if loss < best_loss:
                best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(learning.state_dict())
    if not best_epoch:
        raise ExporterError("Fine-tuning diverged in its first epoch. Lower --learning-rate.")
    learning.load_state_dict(best_weights)
    return Trained(head, best_epoch, probe.cpu().numpy(), predict(np.arange(len(pictures))).cpu().numpy())


def _mixed_precision() -> torch.autocast:
    device = best_device()
    return torch.autocast(device.type, torch.bfloat16, enabled=best_dtype(device) == torch.bfloat16)


def _batches(rows: Rows, size: int) -> Iterator[Rows]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _loss(logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    known = ~truth.isnan()
    return binary_cross_entropy_with_logits(logits[known], truth[known])


def _blocks(model: VisionModel, wanted: int) -> torch.nn.ModuleList:
    depth = getattr(getattr(model.tower(), "config", None), "num_hidden_layers", None)
    stacks = [part for part in model.tower().modules() if isinstance(part, torch.nn.ModuleList) and len(part) == depth]
    if len(stacks) != 1:
        raise _unsupported_architecture(model)
    if wanted > len(stacks[0]):
        raise ExporterError(f"The encoder {model.folder.name} has {depth} blocks. Lower --blocks.")
    return stacks[0]


def _unsupported_architecture(model: VisionModel) -> ExporterError:
    return ExporterError(
        f"The encoder {model.folder.name} is not one stack of transformer blocks, so it cannot be fine-tuned. "
        "Use a ViT, such as facebook/dinov2-small."
    )


@torch.no_grad()
def _run_frozen(
    model: VisionModel, first_trainable: torch.nn.Module, pictures: Sequence[Picture], batch_size: int, scratch: Path
) -> tuple[torch.Tensor, np.ndarray]:
    """Run the model before training. Returns every picture's embedding, and its input to the first trainable block."""
    embeddings: list[torch.Tensor] = []
    inputs: list[torch.Tensor] = []
    with (
        tempfile.TemporaryFile(dir=scratch) as file,
        first_trainable.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0])),
        progress("Running the frozen encoder", len(pictures)) as advance,
        _mixed_precision(),
    ):
        for start in range(0, len(pictures), batch_size):
            embeddings.append(model(pictures[start : start + batch_size]))
            state = inputs.pop().float().cpu().numpy()
            file.write(state.tobytes())
            advance(len(state))
        file.flush()
        return torch.cat(embeddings), np.memmap(file, np.float32, "r", shape=(len(pictures), *state.shape[1:]))


@contextmanager
def _starting_at(blocks: torch.nn.ModuleList, trainable: int, state: torch.Tensor) -> Iterator[None]:
    """Make the model skip its frozen blocks, and feed `state` to the first trainable one.

    The model's own code does the rest.
    """
    frozen = list(blocks[:-trainable])
    del blocks[:-trainable]
    try:
        with blocks[0].register_forward_pre_hook(lambda _, arguments: (state, *arguments[1:])):
            yield
    finally:
        for position, block in enumerate(frozen):
            blocks.insert(position, block)


def _linear_probe(features: torch.Tensor, truth: torch.Tensor, training: Rows, validation: Rows) -> torch.Tensor:
    """The logits of a logistic regression on the frozen embeddings, which fine-tuning is compared with.

    Its penalty is chosen on the validation set, so that the comparison is fair.
    """
    scaled = (features - features[training].mean(dim=0)) / features[training].std(dim=0).clamp(min=1e-6)

    def fit(penalty: float) -> torch.Tensor:
        head = torch.nn.Linear(scaled.shape[1], truth.shape[1], device=scaled.device)
        optimiser = torch.optim.LBFGS(head.parameters(), max_iter=200, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            optimiser.zero_grad()
            loss = _loss(head(scaled[training]), truth[training]) + penalty / 2 * head.weight.square().sum(1).mean()
            loss.backward()
            return loss

        optimiser.step(objective)
        return head(scaled).detach()

    return min(map(fit, PROBE_PENALTIES), key=lambda logits: _loss(logits[validation], truth[validation]).item())
