"""PyTorch modules as networks, through PyTorch's own exporter to ONNX. Only this file needs PyTorch."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import dataclasses
import inspect
import io
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch

from accel.errors import InputError, UnavailableError
from accel.frontends.network import Network, check_outputs
from accel.frontends.onnx.model import Model
from accel.frontends.onnx.network import OnnxNetwork

Arrays = Mapping[str, np.ndarray]

OUTPUT = "output"
"""The name of a result that has none of its own."""


def argument_names(module: torch.nn.Module, count: int) -> list[str]:
    """What `forward` calls its first arguments. Those that it takes as `*args` are numbered."""
    if isinstance(module, torch.jit.ScriptModule):
        names = [argument.name for argument in module.forward.schema.arguments[1:]]
    else:
        parameters = inspect.signature(module.forward).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"input_{place}" for place in range(len(names), count))][:count]


class TorchModel:
    """A copy of a module for inference in float32 on the CPU, with its inputs and its results by name."""

    def __init__(
        self, module: torch.nn.Module, inputs: Sequence[str], outputs: Sequence[str] | None, *, keywords: bool
    ) -> None:
        self.name = type(module).__name__
        self.is_script = any(isinstance(each, torch.jit.ScriptModule) for each in module.modules())
        self._named = _Named(_inference_copy(module), inputs, outputs, keywords).eval()

    def __call__(self, arrays: Arrays) -> dict[str, np.ndarray]:
        """PyTorch's own results."""
        try:
            with torch.no_grad():
                results = self._named.results(*self._tensors(arrays))
        except InputError:
            raise
        except Exception as error:  # The user's code may raise anything.
            given = ", ".join(f"'{name}' of {x.dtype} {x.shape}" for name, x in arrays.items())
            raise InputError(
                f"{self.name}: fails on {given}: {type(error).__name__}: {error}. The samples go on the "
                "first axis, and several inputs in a tuple or a dict"
            ) from error
        return {name: tensor.numpy() for name, tensor in results.items()}

    def export(self, example: Arrays, *, dynamo: bool) -> Network:
        """The network for inputs of the example's shapes."""
        tensors = self._tensors(example)
        options: dict[str, Any] = {"input_names": self._named.inputs, "output_names": list(self(example))}
        try:
            with _quietly(), _without_clashing_triton(), torch.no_grad():
                if dynamo:
                    exported = torch.onnx.export(self._named, tensors, dynamo=True, verbose=False, **options)
                    proto = exported.model_proto
                else:
                    file = io.BytesIO()
                    # The exporter's own tracing cannot call TorchScript, and `jit.trace` can.
                    traceable = torch.jit.trace(self._named, tensors) if self.is_script else self._named
                    torch.onnx.export(traceable, tensors, file, dynamo=False, **options)
                    proto = onnx.load_model_from_string(file.getvalue())
        except ModuleNotFoundError as error:
            raise UnavailableError.lacking(str(error.name), "torch") from error
        except Exception as error:  # The exporters raise errors of many types.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"{self.name}: PyTorch cannot export it: {cause}; its other exporter is `dynamo={not dynamo}`"
            ) from error
        return OnnxNetwork(Model(proto, self.name))

    def _tensors(self, arrays: Arrays) -> tuple[torch.Tensor, ...]:
        """Copies, as a module may change its arguments in place."""
        given = (arrays[name] for name in self._named.inputs)
        types = {"f": np.float32}
        return tuple(
            torch.from_numpy(np.array(x, types.get(x.dtype.kind, x.dtype.newbyteorder("=")), order="C"))
            for x in given
        )


class _Named(torch.nn.Module):
    """Takes tensors in a row and gives tensors in a row, which is all that the exporters need to follow."""

    def __init__(
        self, module: torch.nn.Module, inputs: Sequence[str], outputs: Sequence[str] | None, keywords: bool
    ) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs, self.keywords = module, list(inputs), outputs, keywords

    def results(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        returned = self.model(**dict(zip(self.inputs, tensors))) if self.keywords else self.model(*tensors)
        # In ONNX, an output cannot have an input's name.
        found = {f"{name}_out" if name in self.inputs else name: x for name, x in _tensors_in(returned, "")}
        if not found:
            raise InputError(f"{type(self.model).__name__}: returns no tensor")
        if self.outputs is None:
            return found
        if not self.outputs or any(name not in found for name in self.outputs):
            check_outputs(type(self.model).__name__, self.outputs, list(found))
        return {name: found[name] for name in self.outputs}

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.results(*tensors).values())


def _tensors_in(result: object, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor, named by the keys and places that lead to it. Caches and other objects are left out."""
    if isinstance(result, torch.Tensor):
        yield name or OUTPUT, result
    elif isinstance(result, Mapping):
        for key, part in result.items():
            yield from _tensors_in(part, f"{name}_{key}" if name else str(key))
    elif isinstance(result, tuple) and hasattr(result, "_fields"):
        yield from _tensors_in(dict(zip(result._fields, result)), name)
    elif isinstance(result, tuple | list):
        yield from _tensors_in(dict(enumerate(result)), name or OUTPUT)
    elif dataclasses.is_dataclass(result):
        yield from _tensors_in({x.name: getattr(result, x.name) for x in dataclasses.fields(result)}, name)


def _inference_copy(module: torch.nn.Module) -> torch.nn.Module:
    # Pruning and weight normalisation keep computed tensors in a module, and `deepcopy` refuses those.
    computed = {
        id(value): value.detach().clone()
        for each in module.modules()
        for value in vars(each).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    return copy.deepcopy(module, computed).to("cpu", torch.float32).eval()


@contextlib.contextmanager
def _without_clashing_triton() -> Iterator[None]:
    """Exporting imports Triton if it can, which crashes a process that has another LLVM, such as PoCL's.

    The exporter does not need it, so there it is made to look absent.
    """
    has_llvm = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate")
    hidden = has_llvm and "triton" not in sys.modules
    if hidden:
        sys.modules["triton"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        if hidden:
            del sys.modules["triton"]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporters report on their own workings, and tracing warns of shapes, which are fixed anyway."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
