"""Fitting the network of the surface cue. This needs the `fit` extra; using the network does not."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cell.core.files import atomic_write
from cell.cues.overlay import BLUE, CHANNELS, LIT, LUMA, RED, SLOPE_ACROSS, SLOPE_DOWN
from cell.cues.resemblance import LOCAL_LAYERS, NETWORK, STRIDES
from tests.weights.examples import LEVELS

KERNELS, WIDTHS, HIDDEN = (2, 3, 3, 3, 3), (32, 48, 48, 64, 64), 64
EPOCHS, BATCH, RATE, DECAY = 7, 128, 6e-3, 0.05
BLOCKS_WEIGHT = 2.0  # in the loss: a hundred labels an overlay teach the first layers sooner than two


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        shapes = zip((len(CHANNELS), *WIDTHS[:-1]), WIDTHS, KERNELS, STRIDES, strict=True)
        self.layers = nn.Sequential(*(_layer(*shape) for shape in shapes))
        self.blocks = nn.Conv2d(WIDTHS[LOCAL_LAYERS - 1], 2, 1)
        self.hidden, self.verdicts = nn.Linear(2 * WIDTHS[-1], HIDDEN), nn.Linear(HIDDEN, 2)

    def forward(self, overlays):
        local = self.layers[:LOCAL_LAYERS](overlays)
        last = self.layers[LOCAL_LAYERS:](local)
        pooled = torch.cat([last.mean((2, 3)), last.amax((2, 3))], 1)
        return self.verdicts(self.hidden(pooled).relu()), self.blocks(local)


def _layer(inputs, outputs, size, stride):
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def fitted(libraries, epochs=EPOCHS):
    """From each library's `Examples`, which are not joined: that would take twice the memory."""
    torch.manual_seed(0)
    examples = [example for library in libraries for example in zip(*library, strict=True)]
    random, steps = np.random.default_rng(0), len(examples) // BATCH
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, RATE, epochs * steps, pct_start=0.1, anneal_strategy="linear"
    )
    for epoch in range(epochs):
        losses = []
        for batch in random.permutation(len(examples))[: steps * BATCH].reshape(steps, BATCH):
            columns = zip(*(examples[k] for k in batch), strict=True)
            overlays, verdicts, blocks = _varied(*(torch.from_numpy(np.stack(column)) for column in columns), random)
            with torch.autocast("cpu", torch.bfloat16):
                verdict_odds, block_odds = network(overlays)
            loss = binary_cross_entropy_with_logits(verdict_odds.float(), verdicts)
            optimiser.zero_grad()
            (loss + BLOCKS_WEIGHT * binary_cross_entropy_with_logits(block_odds.float(), blocks)).backward()
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        print(f"The network, epoch {epoch + 1} of {epochs}: the verdicts' loss is {np.mean(losses):.3f}", flush=True)
    return network.eval()


def _varied(overlays, verdicts, blocks, random):
    """Mirrored, with other hues and other contrasts, none of which changes the truth."""
    overlays, blocks = (overlays.bfloat16() / LEVELS).permute(0, 3, 1, 2), blocks.float().permute(0, 3, 1, 2)
    gains = torch.ones(len(overlays), len(CHANNELS), 1, 1)
    for axis, slope in ((2, SLOPE_DOWN), (3, SLOPE_ACROSS)):
        if random.random() < 0.5:
            overlays, blocks, gains[:, slope] = overlays.flip(axis), blocks.flip(axis), -1
    if random.random() < 0.5:
        overlays[:, [BLUE, RED]] = overlays[:, [RED, BLUE]]
    for pair, sign in (([LIT, LUMA], 1), ([BLUE, RED], random.choice([-1, 1]))):
        gains[:, pair] = sign * torch.exp(0.2 * torch.randn(len(overlays), 1, 1, 1))
    return overlays * gains.bfloat16(), verdicts, blocks


def save(network):
    """As `cell.cues.resemblance` reads it."""
    arrays = {}
    for k, (convolution, normalisation, _) in enumerate(network.layers):
        fused = nn.utils.fuse_conv_bn_eval(convolution, normalisation)
        arrays[f"weights_{k}"], arrays[f"biases_{k}"] = fused.weight.permute(2, 3, 1, 0), fused.bias
    for name in ("blocks", "hidden", "verdicts"):
        head = getattr(network, name)
        arrays[name] = torch.vstack([head.weight.flatten(1).T, head.bias])
    with atomic_write(Path(str(NETWORK))) as file:
        np.savez(file, **{name: values.detach().numpy().astype(np.float16) for name, values in arrays.items()})
