"""Trains a small network on split data. Run: pypilot run -n 4 training.py [WIDTH] [STEPS]"""

import sys

import numpy as np

import pypilot as pi


def train(team, width=32, steps=200, count=256):
    random = np.random.default_rng(1)
    x = random.normal(size=(count, width))[team.index :: team.size]
    y = np.sin(x.sum(axis=1, keepdims=True) / width**0.5)
    weights = [random.normal(size=(width, n)) / width**0.5 for n in (width, 1)]
    for _ in range(steps):
        hidden = np.tanh(x @ weights[0])
        error = hidden @ weights[1] - y
        slopes = [x.T @ (error * weights[1].T * (1 - hidden**2)), hidden.T @ error]
        team.allreduce(slopes, each=True, out=slopes)
        for layer, slope in zip(weights, slopes, strict=True):
            layer -= slope * (0.02 / count)
    loss = team.allreduce((error**2).sum()) / count
    if team.index == 0:
        print(f"the loss is {loss:.6f}")


pi.spmd(train, *map(int, sys.argv[1:]))
