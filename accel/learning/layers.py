"""Finding the layers of an imported graph, whose parameters are constants like any other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from accel.graph import ops
from accel.graph.tensor import Tensor, ordered
from accel.quantisation.structure import is_constant, is_map, is_view


@dataclass
class Layer:
    """A product with constant weights, or a table of embeddings, and the scales and biases that follow it."""

    operand: Tensor
    constants: dict[str, Tensor] = field(default_factory=dict)


def behind(tensor: Tensor) -> Tensor:
    """The tensor whose elements this one only moves or rounds."""
    while is_view(tensor) or isinstance(tensor.op, ops.Narrow):
        tensor = tensor.args[0]
    return tensor


def layers_of(result: Tensor) -> list[Layer]:
    """From the input to the result. Constants are named as in `layer3.weight` and `layer3.bias`."""
    layers: list[Layer] = []
    open_ends: set[Tensor] = set()
    """Sums and normalised rows, with only scales and biases after them so far."""
    taken: set[Tensor] = set()

    def add(role: str, sources: list[Tensor]) -> None:
        """A quantised layer's weights are computed from its integers, and are left out."""
        values = next(filter(is_constant, sources), None)
        if values is not None and values not in taken and layers:
            taken.add(values)
            layers[-1].constants[_unused(f"layer{len(layers)}.{role}", layers[-1].constants)] = values

    varying: set[Tensor] = set()
    for tensor in _by_depth(result):
        if isinstance(tensor.op, ops.Input) or any(arg in varying for arg in tensor.args):
            varying.add(tensor)
        sources = [behind(arg) for arg in tensor.args]
        fixed = [x for x in sources if is_constant(x) and x.size > 1]
        computed = [x for x in sources if x in varying]
        if tensor.op.label == "normalise":
            open_ends.add(tensor)
        if len(computed) != 1 or is_view(tensor):
            continue
        if isinstance(tensor.op, ops.Contract) or _is_lookup(tensor):
            layers.append(Layer(computed[0]))
            add("weight", sources)
            open_ends.add(tensor)
        elif computed[0] in open_ends and is_map(tensor, "add", "multiply"):
            # A single value is a setting, unless it is the bias of a layer with one output.
            is_bias = is_map(tensor, "add")
            if fixed or (is_bias and isinstance(computed[0].op, ops.Contract)):
                add("bias" if is_bias else "scale", sources)
            open_ends.add(tensor)
    return layers


def _is_lookup(tensor: Tensor) -> bool:
    return isinstance(tensor.op, ops.Take) and is_constant(behind(tensor.args[0]))


def _by_depth(result: Tensor) -> list[Tensor]:
    """Operands first, with each layer's scale and bias right after its product."""
    tensors = ordered([result])
    last_product: dict[Tensor, int] = {}
    for place, tensor in enumerate(tensors):
        is_product = isinstance(tensor.op, ops.Contract | ops.Take)
        last_product[tensor] = (
            place if is_product else max(map(last_product.__getitem__, tensor.args), default=-1)
        )
    return sorted(tensors, key=last_product.__getitem__)


def _unused(name: str, taken: Mapping[str, Tensor]) -> str:
    count = sum(other.startswith(name) for other in taken)
    return f"{name}{count + 1}" if count else name
