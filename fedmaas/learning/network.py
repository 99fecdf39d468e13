"""A fully connected network over one flat vector of parameters, with its backward pass."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numba
import numpy as np

from fedmaas.arrays import Floats
from fedmaas.learning.sparse import multiply


@dataclass(frozen=True)
class Network:
    """Linear layers with ReLU between them. Inputs and outputs are (rows, size) float32."""

    sizes: tuple[int, ...]  # the input, each hidden layer, the output

    @cached_property
    def length(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    @cached_property
    def _places(self) -> list[tuple[slice, tuple[int, int], slice]]:
        places, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            middle, end = start + inputs * outputs, start + (inputs + 1) * outputs
            places.append((slice(start, middle), (inputs, outputs), slice(middle, end)))
            start = end
        return places

    def layers(self, parameters: Floats) -> list[tuple[Floats, Floats]]:
        """Views of each layer's (..., inputs, outputs) matrix and (..., outputs) bias."""
        lead = parameters.shape[:-1]
        return [
            (parameters[..., matrix].reshape(lead + shape), parameters[..., bias])
            for matrix, shape, bias in self._places
        ]

    def initial(self, rng: np.random.Generator) -> Floats:
        """As in Lillicrap et al. (2016): uniform by fan-in, and an output that starts near 0."""
        parameters = np.empty(self.length, np.float32)
        layers = self.layers(parameters)
        bounds = [size**-0.5 for size in self.sizes[:-2]] + [3e-3]
        for layer, bound in zip(layers, bounds, strict=True):
            for part in layer:
                part[:] = rng.uniform(-bound, bound, part.shape)
        return parameters

    def forward(self, parameters: Floats, inputs: Floats) -> list[Floats]:
        """The input of every layer, then the output."""
        trace = [inputs]
        for matrix, bias in self.layers(parameters):
            outputs = multiply(trace[-1], matrix)
            if len(trace) < len(self.sizes) - 1:
                _rectify(outputs, bias)
            else:
                outputs += bias
            trace.append(outputs)
        return trace

    def backward(self, parameters: Floats, trace: list[Floats], slope: Floats) -> list[Floats]:
        """The loss's slope at every layer's output, given its `slope` at the last."""
        slopes = [slope]
        for (matrix, _), inputs in zip(self.layers(parameters)[:0:-1], trace[-2:0:-1], strict=True):
            slope = multiply(slope, matrix.T)
            _gate(slope, inputs)
            slopes.insert(0, slope)
        return slopes

    def input_slope(self, parameters: Floats, trace: list[Floats], slope: Floats) -> Floats:
        """The loss's (rows, input size) slope at the input."""
        matrix, _ = self.layers(parameters)[0]
        return multiply(self.backward(parameters, trace, slope)[0], matrix.T)

    def gradients(
        self, parameters: Floats, trace: list[Floats], slope: Floats, out: Floats
    ) -> None:
        """Fill the (consumers, length) `out`, each from an equal run of consecutive rows."""
        slopes = self.backward(parameters, trace, slope)
        for (matrix, bias), inputs, slope in zip(self.layers(out), trace, slopes, strict=False):
            slope = slope.reshape(len(out), -1, slope.shape[1])
            inputs = inputs.reshape(len(out), -1, inputs.shape[1])
            if len(out) == 1:
                multiply(inputs[0].T, slope[0], out=matrix[0])
            else:
                np.matmul(inputs.mT, slope, out=matrix)
            np.matmul(np.ones(slope.shape[1], np.float32), slope, out=bias)


@numba.njit(cache=True, nogil=True)
def _rectify(outputs: Floats, bias: Floats) -> None:
    for row in range(outputs.shape[0]):
        for unit in range(outputs.shape[1]):
            value = outputs[row, unit] + bias[unit]
            outputs[row, unit] = np.float32(0) if value < 0 else value


@numba.njit(cache=True, nogil=True)
def _gate(slope: Floats, rectified: Floats) -> None:
    for row in range(slope.shape[0]):
        for unit in range(slope.shape[1]):
            slope[row, unit] *= np.float32(rectified[row, unit] > 0)
