"""The PyTorch networks that the benchmarks export and time."""

import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """A recurrent layer with a linear one on top, as in a model of an amplifier."""

    def __init__(self, cell: nn.RNNBase, outputs: int) -> None:
        super().__init__()
        self.cell = cell
        self.head = nn.Linear(cell.hidden_size * (2 if cell.bidirectional else 1), outputs)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.head(self.cell(x)[0])
        return result


class Block(nn.Module):
    """A causal transformer block."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).chunk(3, -1)
        q, k, v = (p.reshape(x.shape[0], x.shape[1], self.heads, -1).transpose(1, 2) for p in parts)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(mixed.transpose(1, 2).reshape(x.shape))
        result: Tensor = x + self.feed(x)
        return result


def separable(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs),
        nn.BatchNorm2d(inputs),
        nn.ReLU6(),
        nn.Conv2d(inputs, outputs, 1),
        nn.Hardswish(),
    )


def small_models() -> dict[str, tuple[nn.Module, tuple[int, ...], int]]:
    """Each with the shape of its input, and the axis of that which may vary."""
    mlp = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    cnn = [nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    cnn += [nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    cnn += [nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)]
    mobile = [nn.Conv2d(3, 16, 3, 2, 1), separable(16, 32, 1), separable(32, 64, 2)]
    mobile += [separable(64, 128, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)]
    dilated: list[nn.Module] = [nn.Conv1d(1, 16, 1)]
    for level in range(6):
        dilated += [nn.Conv1d(16, 16, 3, padding=2**level, dilation=2**level), nn.Tanh()]
    generator: list[nn.Module] = [nn.ConvTranspose2d(100, 128, 4)]
    for inputs, outputs in (128, 64), (64, 32), (32, 3):
        generator += [
            nn.BatchNorm2d(inputs),
            nn.ReLU(),
            nn.ConvTranspose2d(inputs, outputs, 4, 2, 1),
        ]
    return {
        "mlp": (nn.Sequential(*mlp, nn.Softmax(-1)), (1, 64), 0),
        "lstm": (Recurrent(nn.LSTM(1, 32, batch_first=True), 1), (1, 128, 1), 1),
        "lstm_batched": (Recurrent(nn.LSTM(64, 256), 10), (32, 16, 64), 0),
        "gru": (Recurrent(nn.GRU(40, 96, 2, bidirectional=True), 12), (50, 1, 40), 0),
        "cnn": (nn.Sequential(*cnn), (1, 1, 28, 28), 0),
        "separable_cnn": (nn.Sequential(*mobile), (1, 3, 96, 96), 0),
        "dilated_conv1d": (nn.Sequential(*dilated, nn.Conv1d(16, 1, 1)), (1, 1, 512), 2),
        "generator": (nn.Sequential(*generator, nn.Tanh()), (1, 100, 1, 1), 0),
        "transformer": (nn.Sequential(Block(64, 4), Block(64, 4)), (1, 32, 64), 1),
    }


def with_statistics(model: nn.Module) -> nn.Module:
    """Fits an untrained image model's batch normalizations to noise, or its values would vanish."""
    with torch.no_grad():
        for _ in range(30):
            model.train()(torch.randn(2, 3, 96, 96))
    return model
