"""The Temporal Fusion Transformer (Lim, Arik, Loeff and Pfister, 2021), on one flat vector.

It computes what the paper's layers do with less work: two linear maps in a row are multiplied
together first, a calendar variable goes through its network once for each category and not for
each step, and only the steps that are forecast attend.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fedmaas.forecasting.architecture import STATIC_CONTEXTS, Architecture

Parameters = Mapping[str, Tensor]
Group = Mapping[str, Tensor]
"""By variable: (windows, steps, channels) numbers, or (windows, steps) categories."""


@dataclass(frozen=True)
class Output:
    quantiles: Tensor  # (windows, horizon, 3), in rising order
    importance: dict[str, Tensor]  # by group: (windows, steps, variables)
    attention: Tensor  # (windows, horizon, context + horizon)


def forward(model: Architecture, vector: Tensor, inputs: Mapping[str, Group]) -> Output:
    """`inputs` has the groups "static" (of one step), "past" and "future"."""
    shapes = model.shapes()
    parts = vector.split([math.prod(shape) for shape in shapes.values()])
    p = {name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}

    importance = {}
    static, importance["static"] = _select(p, "static", model.static, inputs["static"], None)
    selection, enrichment, hidden, cell = (_residual(p, name, static) for name in STATIC_CONTEXTS)
    past, importance["past"] = _select(p, "past", model.past, inputs["past"], selection)
    future, importance["future"] = _select(p, "future", model.future, inputs["future"], selection)

    encoded, state = _lstm(p, "encoder", past, [hidden.transpose(0, 1), cell.transpose(0, 1)])
    decoded, _ = _lstm(p, "decoder", future, state)
    local = _gate(p, "after_lstm", torch.cat([encoded, decoded], 1), torch.cat([past, future], 1))
    enriched = _residual(p, "enrich", local, enrichment)

    horizon = future.shape[1]
    attended, attention = _attend(p, enriched, horizon, model.heads)
    fused = _gate(p, "after_attention", attended, enriched[:, -horizon:])
    fused = _gate(p, "after_feed", _residual(p, "feed", fused), local[:, -horizon:])

    below, median, above = _linear(p, "quantiles", fused).unbind(-1)
    quantiles = [median - functional.softplus(below), median, median + functional.softplus(above)]
    return Output(torch.stack(quantiles, -1), importance, attention)


def _linear(p: Parameters, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, p[f"{name}.weight"].flatten(1).T, p[f"{name}.bias"].flatten())


def _chain(p: Parameters, first: str, second: str, x: Tensor) -> Tensor:
    """Two linear maps in a row, at the cost of one."""
    weight = p[f"{first}.weight"] @ p[f"{second}.weight"].flatten(1)
    return functional.linear(x, weight.T, _linear(p, second, p[f"{first}.bias"]))


def _add_and_norm(p: Parameters, name: str, gate: Tensor, skip: Tensor) -> Tensor:
    total = functional.glu(gate) + skip
    return functional.layer_norm(total, total.shape[-1:], p[f"{name}.gain"], p[f"{name}.bias"])


def _gate(p: Parameters, name: str, x: Tensor, skip: Tensor) -> Tensor:
    return _add_and_norm(p, name, _linear(p, f"{name}.gate", x), skip)


def _finish_residual(
    p: Parameters, name: str, first: Tensor, skip: Tensor, context: Tensor | None = None
) -> Tensor:
    """A gated residual network, from the output of its first linear map."""
    if context is not None:
        first = first + context @ p[f"{name}.context"]
    gate = _chain(p, f"{name}.second", f"{name}.gate", functional.elu(first))
    return _add_and_norm(p, name, gate, skip)


def _residual(p: Parameters, name: str, x: Tensor, context: Tensor | None = None) -> Tensor:
    return _finish_residual(p, name, _linear(p, f"{name}.first", x), x, context)


def _select(
    p: Parameters, group: str, variables: Mapping[str, int], inputs: Group, context: Tensor | None
) -> tuple[Tensor, Tensor]:
    """A variable selection network: the blend of the variables, and each one's weight in it."""
    names = [f"{group}.{index}" for index in range(len(variables))]
    values = [inputs[variable] for variable in variables]
    columns = [
        x if x.is_floating_point() else functional.embedding(x, torch.eye(size, device=x.device))
        for x, size in zip(values, variables.values(), strict=True)
    ]
    joined = torch.cat(columns, -1)
    embedding = torch.block_diag(*(p[f"{name}.embed.weight"] for name in names))
    offset = torch.cat([p[f"{name}.embed.bias"] for name in names])
    choice = f"{group}.choice"
    maps = {**p, "embed.weight": embedding, "embed.bias": offset}
    first, skip = (_chain(maps, "embed", f"{choice}.{end}", joined) for end in ("first", "skip"))
    weights = _finish_residual(p, choice, first, skip, context).softmax(-1)

    terms, shares, tables = [], [], []
    for name, x, column, weight in zip(names, values, columns, weights.split(1, -1), strict=True):
        if x.is_floating_point():
            first = _chain(p, f"{name}.embed", f"{name}.first", x)
            terms.append(weight * _finish_residual(p, name, first, _linear(p, f"{name}.embed", x)))
        else:
            shares.append(weight * column)
            tables.append(_residual(p, name, p[f"{name}.embed.weight"] + p[f"{name}.embed.bias"]))
    if tables:
        terms.append(torch.cat(shares, -1) @ torch.cat(tables))
    return sum(terms[1:], terms[0]), weights


def _lstm(p: Parameters, name: str, x: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    weights = [p[f"{name}.{source}.weight"].T.contiguous() for source in ("input", "state")]
    weights += [p[f"{name}.{source}.bias"] for source in ("input", "state")]
    state = [part.contiguous() for part in state]
    # With biases, one layer, no dropout, one direction, and windows on the first axis.
    output, *state = torch.lstm(x, state, weights, True, 1, 0.0, x.requires_grad, False, True)
    return output, state


def _attend(p: Parameters, x: Tensor, horizon: int, heads: int) -> tuple[Tensor, Tensor]:
    """Interpretable attention: the heads share their values, so their weights can be averaged."""
    steps, size = x.shape[1], x.shape[2] // heads
    queries = x[:, -horizon:] @ (p["attention.query"] / math.sqrt(size))
    queries = queries.unflatten(-1, (heads, size)).transpose(1, 2)
    keys = (x @ p["attention.key"]).unflatten(-1, (heads, size)).permute(0, 2, 3, 1)
    later = x.new_full((horizon, steps), -math.inf).triu(steps - horizon + 1)
    weights = (queries @ keys + later).softmax(-1).sum(1) / heads
    return weights @ (x @ p["attention.value"]) @ p["attention.output"], weights
