"""Seeded ordinary formulas over features of very different sizes, each also computed by NumPy alone."""

from dataclasses import dataclass

import numpy as np

import accel

SPREAD = 1e6
SAMPLES = 24
LIMIT = 0.01
"""A feature is wrong if its largest error is over this share of its largest value."""


@dataclass
class Term:
    tensor: accel.Tensor
    values: np.ndarray
    text: str

    def map(self, text, function, *others):
        terms = (self, *others)
        with np.errstate(all="ignore"):
            values = function(*(term.values for term in terms))
        return Term(function(*(term.tensor for term in terms)), values, text.format(*(x.text for x in terms)))

    @property
    def sizes(self):
        return np.abs(self.values).max(0) + 1e-300


def rows(function):
    return lambda x: function(x, axis=-1, keepdims=True)


def softmax(x):
    weights = np.exp(x - rows(np.max)(x))
    return weights / rows(np.sum)(weights)


def unary(random, a):
    gain = random.uniform(1, 12) / a.sizes
    mean, spread = a.values.mean(0), a.values.std(0) + 1e-6 * a.sizes
    small = 10.0 ** random.uniform(-6, -1) * a.sizes
    factors = 10.0 ** random.uniform(-3, 3, a.values.shape[1])
    weights = random.normal(size=(a.values.shape[1],) * 2) / (
        a.sizes[:, None] if random.random() < 0.5 else 1
    )
    choices = {
        "exp({})": lambda x: np.exp(x * gain),
        "exp(-{})": lambda x: np.exp(-abs(x) * gain),
        "logistic({})": lambda x: 1 / (1 + np.exp(-x * gain)),
        "tanh({})": lambda x: np.tanh(x * gain / 4),
        "log({})": lambda x: np.log(abs(x) + small),
        "log1p({})": lambda x: np.log(1 + abs(x) * gain),
        "square({})": lambda x: x * x,
        "sqrt({})": lambda x: np.sqrt(abs(x)),
        "inverse({})": lambda x: 1 / (abs(x) + small),
        "scaler({})": lambda x: (x - mean) / spread,
        "scaled({})": lambda x: x * factors,
        "var({})": lambda x: x * 0 + rows(np.var)(x),
        "centred({})": lambda x: x - rows(np.mean)(x),
        "layer_norm({})": lambda x: (x - rows(np.mean)(x)) / np.sqrt(rows(np.var)(x) + 1e-5),
        "unit({})": lambda x: x / np.sqrt(rows(np.sum)(x * x) + 1e-12),
        "share({})": lambda x: abs(x) / (rows(np.sum)(abs(x)) + 1e-12),
        "softmax({})": lambda x: softmax(x * gain),
        "relu({})": lambda x: np.maximum(x, 0),
        "dense({})": lambda x: x @ weights,
    }
    text = random.choice(list(choices))
    return a.map(text, choices[text])


def binary(random, a, b):
    small = 1e-3 * b.sizes
    choices = {
        "({} + {})": lambda x, y: x + y,
        "({} - {} / 2)": lambda x, y: x - y / 2,
        "({} * {})": lambda x, y: x * y,
        "({} / {})": lambda x, y: x / (abs(y) + small),
        "max({}, {})": np.maximum,
    }
    text = random.choice(list(choices))
    return a.map(text, choices[text], b)


def formula(seed):
    """The last term, and the samples."""
    random = np.random.default_rng(seed)
    count = int(random.integers(3, 13))
    inputs, terms = {}, []
    for name in "xz"[: random.integers(1, 3)]:
        sizes = SPREAD ** (random.choice([0.2, 0.5, 1, 1]) * random.uniform(-0.5, 0.5, count))
        centre = random.choice([0, 0, 3, 30]) * random.uniform(0.5, 1, count)
        inputs[name] = sizes * (centre + random.normal(size=(SAMPLES, count)))
        terms.append(Term(accel.input(name, count), inputs[name], name))
    for _ in range(random.integers(1, 6)):
        other = terms[random.integers(len(terms))]
        term = unary(random, terms[-1]) if random.random() < 0.7 else binary(random, terms[-1], other)
        if np.isfinite(term.values).all() and term.values.any():
            terms.append(term)
    return terms[-1], [{name: values[row] for name, values in inputs.items()} for row in range(SAMPLES)]


def outcome(seed):
    """ "right", "refused" or "wrong"."""
    term, samples = formula(seed)
    graph = accel.Graph({"y": term.tensor})
    try:
        program = graph.compile(samples)
    except accel.PrecisionError:
        return "refused"
    arrays = {name: np.stack([sample[name] for sample in samples]) for name in graph.inputs}
    target = accel.Target(program, {}).on(arrays)
    found = accel.run_target(target, accel.open_device("numpy")).outputs["y"]
    sizes = np.abs(term.values).max(0)
    limit = LIMIT * np.where(sizes > 0, sizes, sizes.max())
    return "right" if (np.abs(found - term.values).max(0) <= limit).all() else "wrong"
