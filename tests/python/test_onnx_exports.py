"""Fresh PyTorch exports, by both exporters, against the modules that they came from."""

import numpy as np
import pytest
from onnx_support import as_rows, assert_close, refusal, require, run

import dagmill

torch = require("torch")
require("onnxscript")
prune = require("torch.nn.utils.prune")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 3


class Formula(nn.Module):
    """`function(x, *layers)`, as a module."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def activations():
    kinds = [nn.ReLU6(), nn.LeakyReLU(0.2), nn.PReLU(7), nn.ELU(0.7), nn.SELU(), nn.CELU(1.5)]
    kinds += [nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Hardswish(), nn.Hardsigmoid()]
    kinds += [nn.Softplus(2), nn.Softsign(), nn.Hardtanh(-0.3, 0.4), nn.LogSigmoid()]
    kinds += [nn.Tanhshrink(), nn.Softshrink(0.2), nn.Hardshrink(0.2), nn.Softmin(1)]
    return Formula(lambda x, *all: torch.stack([f(4 * x) for f in all], 1), *kinds), [7]


def images():
    return nn.Sequential(
        nn.Conv2d(3, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=3),
        nn.BatchNorm2d(6),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.ConvTranspose2d(6, 4, 3, stride=2, padding=1, output_padding=1, groups=2),
        nn.GroupNorm(2, 4),
        nn.Conv2d(4, 4, 3, padding="same", padding_mode="reflect", bias=False),
        nn.InstanceNorm2d(4, affine=True),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.Upsample(scale_factor=2),
        nn.PixelShuffle(2),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.ZeroPad2d((1, 1, 0, 2)),
        nn.AvgPool2d(2),
        nn.Flatten(),
    ), [3, 9, 8]


def signals():
    def forward(x, causal, gate, circular, head):
        x = F.glu(causal(F.pad(x, (4, 0))), 1)
        x = x * gate(F.adaptive_avg_pool1d(x, 1)).sigmoid()
        x = F.avg_pool1d(circular(x), 3, 2, 1, ceil_mode=True)
        return head(torch.cat([x.amax(2), x.std(2), x.logsumexp(2)], 1)).squeeze(1)

    layers = [nn.Conv1d(2, 8, 3, dilation=2), nn.Conv1d(4, 4, 1)]
    layers += [nn.Conv1d(4, 3, 3, padding=1, padding_mode="circular"), nn.Linear(9, 1)]
    return Formula(forward, *layers), [2, 12]


def decoder():
    layer = nn.TransformerDecoderLayer(12, 3, 20, 0.1, "gelu", batch_first=True, norm_first=True)

    def forward(x, layer):
        mask = torch.triu(torch.ones(4, 4, dtype=torch.bool), 1)
        return layer(x[:, :4], x[:, 4:], tgt_mask=mask)[:, -1]

    return Formula(forward, layer), [7, 12]


def language_block():
    def forward(x, qkv, out):
        batch, tokens, width = x.shape
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        q, k, v = (t.view(batch, tokens, 2, -1).transpose(1, 2) for t in qkv(x).chunk(3, -1))
        fused = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        scores = torch.einsum("bhid,bhjd->bhij", q, k) / width**0.5
        scores = scores.masked_fill(torch.ones(tokens, tokens).tril() == 0, float("-inf"))
        return out((fused + scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, tokens, width))

    return Formula(forward, nn.Linear(8, 24), nn.Linear(8, 5)), [5, 8]


def tabular():
    def forward(x, first, norm, second):
        a, b = norm(first(x)).split([4, 2], 1)
        y = torch.zeros_like(x)
        y[:, 1:3] = b
        y = y + x.flip(1).cumsum(1) + x.roll(2, 1) + x[:, [4, 0, 0, 2, 1]]
        y = torch.where(y > 0, y, -y * y).clamp(max=1.5)
        z = second(torch.cat([F.normalize(a), y, sum(a.unbind(1)).unsqueeze(1)], 1))
        return z.log_softmax(1), z.argmax(1), z.repeat(1, 2).min(1).values

    first = nn.utils.parametrizations.weight_norm(nn.Linear(5, 6))
    return Formula(forward, first, nn.BatchNorm1d(6), nn.Linear(10, 4)), [5]


def batches():
    def forward(x, shared):
        rows = x.shape[0]
        both = shared(torch.cat([x[:, 0], x.flatten(0, 1)]))
        picked = x[torch.arange(rows)[:, None], torch.tensor([[2, 0]])].sum(1)
        return both[:rows] * both[rows:].view(rows, 3, 4).mean(1) + picked

    return Formula(forward, nn.Linear(4, 4)), [3, 4]


def resized():
    def forward(x):
        options = [{"scale_factor": 1 / 3}, {"scale_factor": 5 / 3}, {"size": (12, 18)}]
        return tuple(F.interpolate(x, **option) for option in options)

    return Formula(forward), [1, 9, 14]


def left_padded():
    def forward(x):
        keys = (x[:, :, 0] > 0).cumsum(1) > 0
        mask = keys[:, None, None] & torch.ones(5, 5, dtype=torch.bool).tril()
        return F.scaled_dot_product_attention(*[x[:, None]] * 3, attn_mask=mask)

    return Formula(forward), [5, 4]


def missing_values():
    def forward(x):
        y = x.log()
        filled = [torch.where(y.isnan(), 0, y), torch.where(y != y, 0, y), y.nan_to_num()]
        return torch.cat([*filled, torch.where(y >= 0, y, 0), y.bool().float()], 1), y.argmax(1)

    return Formula(forward), [6]


def pruned():
    layers = [nn.Unflatten(1, (8, 4, 4)), nn.Conv2d(8, 128, 3, padding=1), nn.ReLU(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(2048, 10))
    with torch.no_grad():
        prune.random_unstructured(model[1], "weight", 0.9)
        prune.l1_unstructured(model[4], "weight", 0.5)
    return model, [128]


MODULES = [activations, images, signals, decoder, language_block, tabular, batches, resized]
MODULES += [left_padded, missing_values, pruned]
EXPORTS = {
    "dynamo": {"dynamo": True, "dynamic_shapes": ({0: "batch"},), "verbose": False},
    "legacy": {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}},
    "legacy_frozen": {"dynamo": False, "opset_version": 14},
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("make", MODULES)
def test_export(make, export, tmp_path):
    torch.manual_seed(0)
    model, shape = make()
    model(torch.randn(8, *shape) * 2 + 1)  # Moves the running statistics.
    x = torch.randn(ROWS, *shape)
    path = tmp_path / "model.onnx"
    torch.onnx.export(model.eval(), (x,), path, **EXPORTS[export])

    with torch.no_grad():
        outputs = model(x)
    expected = as_rows(outputs if isinstance(outputs, tuple) else [outputs], ROWS)
    rows = as_rows([x], ROWS)
    assert_close(run(path, np.concatenate([rows, rows[:1]])), expected[[0, 1, 2, 0]])
    staged = dagmill.load(path, tuning=dagmill.Tuning(staging="staged"))
    assert_close(staged(rows), expected)


def test_decomposed_and_fused_operators_give_the_same_stages(tmp_path):
    def forward(x, first, project, out, second, up, down):
        q, k, v = (t.unflatten(2, (4, -1)).transpose(1, 2) for t in project(first(x)).chunk(3, -1))
        x = x + out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + down(F.gelu(up(second(x))))

    torch.manual_seed(0)
    layers = [nn.LayerNorm(128), nn.Linear(128, 384), nn.Linear(128, 128)]
    layers += [nn.LayerNorm(128), nn.Linear(128, 256), nn.Linear(256, 128)]
    model, x = Formula(forward, *layers).eval(), torch.randn(2, 100, 128)
    stages, operators = [], []
    for export, opset in [("legacy", 14), ("dynamo", 23)]:
        path = tmp_path / f"{export}.onnx"
        torch.onnx.export(model, (x,), path, opset_version=opset, **EXPORTS[export])
        operators.append({node.op_type for node in require("onnx").load(path).graph.node})
        loaded = dagmill.load(path)
        assert_close(loaded(as_rows([x], 2)), as_rows([model(x).detach()], 2))
        stages.append(loaded.listing("plan").count("stage "))
    assert operators[1] - operators[0] >= {"LayerNormalization", "Gelu", "Attention"}
    assert stages == [7, 7]


@pytest.mark.parametrize("export", ["dynamo", "legacy"])
@pytest.mark.parametrize(
    "forward",
    [
        lambda x, convolution: convolution(x.T[None])[0].T,
        lambda x, _: x - F.pad(x, (0, 0, 3, 0))[:-3],
        lambda x, _: x * (torch.arange(x.shape[0]) < 5)[:, None],
    ],
    ids=["dilated", "difference", "position"],
)
def test_a_sequence_is_not_taken_for_rows(forward, export, tmp_path):
    model = Formula(forward, nn.Conv1d(2, 2, 3, padding=2, dilation=2)).eval()
    x, path = torch.randn(8, 2, generator=torch.manual_seed(0)), tmp_path / "model.onnx"
    torch.onnx.export(model, (x,), path, **EXPORTS[export])
    assert "mixes the rows" in refusal(path)
    with torch.no_grad():
        assert_close(run(path, as_rows([x], 1), "--dimension", "batch=8"), as_rows([model(x)], 1))
