"""A plain, centralised DDPG on torch's autograd and Adam, to hold the federated one against."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import nn

PLANE = torch.tensor([[1 / 2**0.5, -1 / 2**0.5, 0], [1 / 6**0.5, 1 / 6**0.5, -2 / 6**0.5]]).T


def network(sizes, values):
    """Each layer's (inputs, outputs) matrix and then its bias come from the flat `values`."""
    layers, rest = [], torch.tensor(values)
    for inputs, outputs in pairwise(sizes):
        layer = nn.Linear(inputs, outputs)
        matrix, bias, rest = rest.tensor_split([inputs * outputs, (inputs + 1) * outputs])
        layer.load_state_dict({"weight": matrix.view(inputs, outputs).T, "bias": bias})
        layers += [layer, nn.ReLU()]
    assert len(rest) == 0
    return nn.Sequential(*layers[:-1])


def flat(tensors):
    return np.concatenate([tensor.detach().numpy().T.ravel() for tensor in tensors])


class Centralised:
    """Starts from a `DDPG`'s initial `state`. A batch's samples are one mini-batch."""

    def __init__(self, settings, state_size, rounds, state):
        self.settings, self.rounds, self.version = settings, rounds, 0
        inputs = state_size + settings.curved
        features = inputs + 3 if settings.critic_features == "plain" else 3 * inputs + 5
        self.critic = network((features, *settings.critic_layers, 1), state["critic"])
        self.actor = network((inputs, *settings.actor_layers, 3), state["actor"])
        self.critic_target, self.actor_target = copy.deepcopy((self.critic, self.actor))
        self.optimisers = [
            torch.optim.Adam(each.parameters(), betas=(settings.momentum, 0.999))
            for each in (self.critic, self.actor)
        ]

    def parameters(self):
        """Under the names that `DDPG.model` gives them."""
        names = "critic", "critic_target", "actor", "actor_target"
        return {name: flat(getattr(self, name).parameters()) for name in names}

    def gradient(self, batch):
        """The critic's and the actor's gradient, end to end, and the critic's loss."""
        settings = self.settings
        states, next_states = self._inputs(batch.states), self._inputs(batch.next_states)
        weights = torch.tensor(batch.weights).flatten(0, 1)
        logits = self.actor(states)
        own = self._weights(logits)

        with torch.no_grad():
            ahead = self._weights(self.actor_target(next_states))
            future = self._value(self.critic_target, next_states, ahead, ahead)
            targets = torch.tensor(batch.rewards).flatten() + settings.discount * future
        errors = self._value(self.critic, states, weights, own) - targets
        loss = errors.var(correction=0) if settings.own_baseline else errors.square().mean()
        penalty = settings.saturation_penalty * logits.square().sum(1)
        actor_loss = (penalty - self._value(self.critic, states, own, own)).mean()

        for each, its_loss in ((self.critic, loss), (self.actor, actor_loss * self._actor_moves)):
            each.zero_grad()
            its_loss.backward(inputs=list(each.parameters()))
        parameters = [*self.critic.parameters(), *self.actor.parameters()]
        return flat(parameter.grad for parameter in parameters), loss.item()

    def update(self, batch):
        settings = self.settings
        self.gradient(batch)
        left = np.interp(self.version, [0, self.rounds], [1, settings.final_rate])
        rates = [settings.critic_rate] + [settings.actor_rate] * self._actor_moves
        for optimiser, rate in zip(self.optimisers, rates, strict=False):
            optimiser.param_groups[0]["lr"] = float(rate * left)
            optimiser.step()
        for local, target in ((self.critic, self.critic_target), (self.actor, self.actor_target)):
            for new, old in zip(local.parameters(), target.parameters(), strict=True):
                old.data = settings.tau * new.data + (1 - settings.tau) * old.data
        self.version += 1

    @property
    def _actor_moves(self):
        return self.version >= int(self.settings.warm_up * self.rounds)

    def _inputs(self, states):
        inputs = 2 * torch.tensor(states).flatten(0, 1) - 1
        if self.settings.curved:
            return torch.cat([inputs, 2 * inputs[:, -1:] ** 2 - 1], 1)
        return inputs

    def _weights(self, logits):
        return logits.sigmoid() if self.settings.activation == "sigmoid" else logits.softmax(1)

    def _value(self, critic, states, weights, own):
        if self.settings.critic_features == "plain":
            return critic(torch.cat([states, 2 * weights - 1], 1))[:, 0]

        def terms(weights):
            x, y = (5 * weights @ PLANE).split(1, dim=1)
            return torch.cat(
                [states * x, states * y, x, y, 0.4 * x * x, 0.4 * y * y, 0.4 * x * y], 1
            )

        return critic(torch.cat([states, terms(weights) - terms(own.detach())], 1))[:, 0]
