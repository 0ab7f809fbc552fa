"""Seeded graphs that are built twice, from accel's operations and from PyTorch's."""

import numpy as np

import accel
from accel import layers, learn
from accel.graph.functions import cos, sin
from accel.graph.tensor import ordered
from accel.layers import activations


class Build:
    """One library's copy of a graph. Both copies make the same draws, in the same order."""

    def __init__(self, seed, torch=None):
        self.random, self.torch = np.random.default_rng(seed), torch
        self.functional = torch and torch.nn.functional
        self.leaves, self.values = {}, {}

    def leaf(self, *shape, scale=1.0):
        """A tensor to differentiate by, with values that 16 bits hold exactly."""
        name = f"leaf{len(self.leaves)}"
        values = self.values[name] = np.rint(self.random.normal(size=shape) * scale * 2048) / 2048
        self.leaves[name] = (
            self.torch.tensor(values, requires_grad=True) if self.torch else accel.input(name, shape)
        )
        return self.leaves[name]

    def constant(self, values):
        return self.torch.tensor(values) if self.torch else values

    def choose(self, *options):
        return options[self.random.integers(len(options))]

    def either(self, ours, theirs):
        return theirs() if self.torch else ours()

    def call(self, name, *operands):
        return getattr(self.torch or accel, name)(*operands)


def convolution(b, x):
    groups = b.choose(1, 1, x.shape[1])
    size, stride, dilation, padding = (b.choose(*x) for x in ((1, 2, 3), (1, 1, 2, 3), (1, 1, 2), (2, 3)))
    filters = groups * b.choose(1, 2, 3)
    weights, bias = b.leaf(filters, x.shape[1] // groups, size, 2, scale=0.4), b.leaf(filters)
    options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    return (b.functional.conv2d if b.torch else layers.conv)(x, weights, bias, **options)


def transposed_convolution(b, x):
    weights, stride = b.leaf(2, x.shape[1], 3, 2, scale=0.4), b.choose(1, 2)
    return b.either(
        lambda: layers.conv_transpose(x, weights, stride=stride),
        lambda: b.functional.conv_transpose2d(x, weights.transpose(0, 1), stride=stride),
    )


def _pool(b, x, ours, theirs):
    size, stride = b.choose(2, 3), b.choose(1, 2, 3)
    return b.either(
        lambda: ours(x, (size, size), stride=stride, padding=1),
        lambda: getattr(b.functional, theirs)(x, size, stride, 1),
    )


def padding(b, x):
    mode = b.choose("constant", "replicate", "wrap")
    return b.either(
        lambda: accel.pad(x, [(1, 0), (1, 1)], mode),
        lambda: b.functional.pad(x, (1, 1, 1, 0), mode.replace("wrap", "circular")),
    )


def gather(b, x):
    index = b.random.integers(0, x.shape[2], 5)
    return x[:, :, b.constant(index)]


def scatter(b, x):
    index = b.random.integers(0, 3, len(x))
    return b.either(
        lambda: accel.scatter_add(3, accel.constant(index), x),
        lambda: x.new_zeros(3, *x.shape[1:]).index_add(0, b.constant(index), x),
    )


def put(b, x):
    row = b.leaf(*x.shape[1:])
    return b.either(lambda: accel.put(x, 0, row), lambda: b.torch.cat([row[None], x[1:]]))


def loop(b, x):
    weights = b.leaf(x.shape[-1], x.shape[-1], scale=0.4)

    def body(value):
        return b.call("tanh", value @ weights + x)

    return b.either(lambda: accel.repeat(3, body, x)[0], lambda: body(body(body(x))))


def diagonal(b, x):
    side = min(x.shape[2:])
    return b.either(
        lambda: x.reshape(*x.shape[:2], 1, -1)[..., :: x.shape[3] + 1][..., :side],
        lambda: x.diagonal(dim1=2, dim2=3)[:, :, None],
    )


def _spread(b, x, loss):
    """Added alike to every element, a loss would have no gradient through a normalisation that follows."""
    return x + loss * b.constant(np.linspace(0, 4, np.prod(x.shape)).reshape(tuple(x.shape)))


def _loss(ours, theirs, targets=lambda b, x: b.leaf(*x.shape)):
    def build(b, x):
        y = targets(b, x)
        return _spread(b, x, b.either(lambda: ours(x, y), lambda: getattr(b.functional, theirs)(x, y)))

    return build


def cross_entropy(b, x):
    rows = x.reshape(-1, x.shape[-1])
    classes = b.random.integers(0, x.shape[-1], len(rows))
    loss = b.either(
        lambda: learn.cross_entropy(rows, accel.constant(classes)),
        lambda: b.functional.cross_entropy(rows, b.constant(classes)),
    )
    return _spread(b, x, loss)


def _pair(ours, theirs):
    return lambda b, x: theirs(b.torch, x) if b.torch else ours(x)


def _normalised(b, x, axes):
    return b.either(
        lambda: layers.standardise(x, axes),
        lambda: (
            b.functional.layer_norm(x, x.shape[1:])
            if axes == (1, 2, 3)
            else b.functional.batch_norm(x, None, None, training=True)
        ),
    )


OPERATIONS = {
    **{
        x.__name__: x
        for x in (convolution, transposed_convolution, padding, gather, scatter, put, loop, diagonal)
    },
    "add": lambda b, x: x - b.leaf(x.shape[1], 1, 1),
    "multiply": lambda b, x: x * b.leaf(x.shape[-1]),
    "divide": lambda b, x: b.leaf(1) / (x * x + 1) + x / 3,
    "power": lambda b, x: (x * 0.5) ** 3,
    "absolute": lambda b, x: abs(x - 0.3),
    "maximum": lambda b, x: b.call("maximum", x, b.leaf(*x.shape)),
    "minimum": lambda b, x: b.call("minimum", b.leaf(*x.shape[2:]), x),
    "where": lambda b, x: b.call("where", b.constant(b.random.random(x.shape) < 0.5), x, b.leaf(1)),
    "clip": lambda b, x: b.call("clip", x, -0.7, 0.9),
    "floor": lambda b, x: x * b.call("floor", b.leaf(*x.shape) + 0.5**12),
    "relu": lambda b, x: b.call("relu", x + 0.3),
    **{name: lambda b, x, name=name: b.call(name, x) for name in ("sigmoid", "tanh", "atan")},
    **{
        name: lambda b, x, name=name: b.call(name, x * x + 0.5)
        for name in ("sqrt", "rsqrt", "log", "reciprocal")
    },
    "exp": lambda b, x: b.call("exp", x * 0.25),
    "atan2": lambda b, x: b.call("atan2", x, abs(b.leaf(*x.shape)) + 0.5),
    "ldexp": _pair(lambda x: accel.ldexp(x, -1), lambda t, x: x / 2),
    "narrow": _pair(lambda x: x.narrow(), lambda t, x: x),
    "stop_gradient": _pair(lambda x: x * accel.stop_gradient(x), lambda t, x: x * x.detach()),
    "table": _pair(lambda x: accel.table(x, np.arcsinh), lambda t, x: t.asinh(x)),
    "sin": _pair(lambda x: sin(x) + cos(x), lambda t, x: x.sin() + x.cos()),
    "erf": _pair(activations.erf, lambda t, x: x.erf()),
    "expm1": _pair(lambda x: activations.expm1(x / 4), lambda t, x: (x / 4).expm1()),
    "log1p": _pair(lambda x: activations.log1p(x * x), lambda t, x: (x * x).log1p()),
    **{
        ours: _pair(getattr(activations, ours), lambda t, x, name=theirs: getattr(t.nn.functional, name)(x))
        for ours, theirs in {"swish": "silu", "hard_swish": "hardswish"}.items()
        | {(name, name) for name in ("gelu", "softplus", "mish", "elu")}
    },
    "leaky_relu": _pair(
        lambda x: activations.leaky_relu(x + 0.3, 0.1), lambda t, x: t.nn.functional.leaky_relu(x + 0.3, 0.1)
    ),
    "matmul": lambda b, x: x @ b.leaf(x.shape[-1], 4, scale=0.4),
    "einsum": lambda b, x: b.call("einsum", "ncij,nckj->ncik", x, x) * 0.25,
    "sum": lambda b, x: x + x.sum(b.choose(0, 3, (1, 2)), keepdims=True) * 0.25,
    "mean": lambda b, x: x * x.mean((2, 3), keepdims=True),
    "max": _pair(lambda x: x + x.max((1, 3), keepdims=True), lambda t, x: x + x.amax((1, 3), True)),
    "min": _pair(lambda x: x + x.min(2, keepdims=True), lambda t, x: x + x.min(2, True).values),
    "std": _pair(
        lambda x: x * x.std((1, 2, 3), keepdims=True),
        lambda t, x: x * x.std((1, 2, 3), correction=0, keepdim=True),
    ),
    "cumsum": lambda b, x: b.call("cumsum", x, 3) * 0.5,
    "slice": lambda b, x: x[:, :, b.choose(0, 1) * (x.shape[2] > 1) :: b.choose(1, 2), :: b.choose(1, 2)],
    "flip": _pair(lambda x: x[:, ::-1, :, ::-1], lambda t, x: x.flip(1, 3)),
    "transpose": _pair(lambda x: x.transpose(0, 3, 1, 2), lambda t, x: x.permute(0, 3, 1, 2)),
    "reshape": lambda b, x: x.reshape(len(x), x.shape[3], x.shape[1], -1),
    "broadcast": lambda b, x: x[:, :1].broadcast_to((len(x), 3, *x.shape[2:])),
    "concatenate": lambda b, x: b.call("concatenate", [x, b.leaf(*x.shape), x], b.choose(1, 3)),
    "max_pool": lambda b, x: _pool(b, x, layers.max_pool, "max_pool2d"),
    "average_pool": lambda b, x: _pool(
        b, x, lambda *a, **k: layers.average_pool(*a, **k, count_padding=True), "avg_pool2d"
    ),
    "softmax": _pair(lambda x: layers.softmax(x, 2) * 3 + x, lambda t, x: x.softmax(2) * 3 + x),
    "log_softmax": _pair(lambda x: layers.log_softmax(x) + x, lambda t, x: x.log_softmax(-1) + x),
    "layer_norm": lambda b, x: _normalised(b, x, (1, 2, 3)),
    "batch_norm": lambda b, x: _normalised(b, x, (0, 2, 3)),
    "cross_entropy": cross_entropy,
    "squared_error": _loss(learn.squared_error, "mse_loss"),
    "absolute_error": _loss(learn.absolute_error, "l1_loss"),
    "huber": _loss(learn.huber, "huber_loss"),
    "binary_cross_entropy": _loss(
        learn.binary_cross_entropy,
        "binary_cross_entropy_with_logits",
        lambda b, x: b.call("sigmoid", b.leaf(*x.shape)),
    ),
}
NAMES = sorted(OPERATIONS)


def built(name, seed, torch=None):
    """The loss of the named operation between two others that the seed picks, and its `Build`."""
    b = Build([NAMES.index(name), seed], torch)
    x = b.leaf(2, b.choose(2, 3), b.choose(4, 5, 6), b.choose(4, 5))
    for each in (b.choose(*NAMES), name, b.choose(*NAMES)):
        # A little of its own in each element leaves no ties, which the two libraries may break differently.
        x = OPERATIONS[each](b, x)
        x = x + b.constant(b.random.normal(size=tuple(x.shape)) * 0.1)
    return (x * b.constant(b.random.normal(size=tuple(x.shape)))).sum(), b


def gradient_graph(name, seed):
    """The graph of every leaf's gradient, and the leaves' values."""
    loss, b = built(name, seed)
    gradients = accel.grad(loss, list(b.leaves.values()))
    graph = accel.Graph({"loss": loss} | {f"by {leaf}": x for leaf, x in zip(b.leaves, gradients)})
    return graph, {name: b.values[name] for name in graph.inputs}


def is_at_a_kink(graph, sample):
    """Whether an element is so near a corner of abs, min or max that rounding may put it across."""
    values = {}
    graph.evaluate(sample, observe=values.__setitem__)
    corners = [
        x for x in ordered([graph.outputs["loss"]]) if x.op.label in ("absolute", "minimum", "maximum")
    ]
    gaps = [values[x.args[0]] - (values[x.args[1]] if x.args[1:] else 0) for x in corners]
    return any(np.abs(gap).min() < 2.0**-11 for gap in gaps)


def decibels(found, expected):
    error = np.sum((np.asarray(found) - expected) ** 2)
    return 10 * np.log10((np.sum(np.square(expected)) + 1e-20) / (error + 1e-30))
