"""Holds teams and channels against PyTorch's own arithmetic, on three ranks."""

import copy

import numpy as np
import pytest
import torch

import pypilot as pi
from pypilot._format import parcels


def same(found, expected):
    assert type(found) is type(expected) and found.requires_grad == expected.requires_grad
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def tensors_of(index):
    count = torch.arange(60_000.0) % 50 + index
    return [
        count[7],
        count[5:11].reshape(2, 3).T,
        count[::2].double(),
        count.to(torch.bfloat16)[3:],
        count[7].to(torch.bfloat16),
        count[:4].to(torch.float16),
        count[:0].reshape(0, 3),
        count.int().reshape(3, -1).T,
        (count[:3] * 1j).conj(),
        count[:1].expand(4),
    ]


def moves(team):
    me, size = team.index, team.size
    learnt = [torch.ones(3, requires_grad=True) * 2, torch.nn.Parameter(torch.ones(2))]
    for row in zip(*(tensors_of(index) + learnt for index in range(size)), strict=True):
        same(team.broadcast(row[me], 1), row[1])
        same(team.shift({"nested": row[me]})["nested"], row[me - 1])
        for pair in zip(team.allgather(row[me]), row, strict=True):
            same(*pair)
        out = torch.empty(row[0].shape, dtype=row[0].dtype)
        assert team.broadcast(row[me], out=out) is out
        same(out, row[0].detach())
    assert parcels.size_of(parcels.pack([torch.zeros(10**6)[:2]])) < 500
    assert team.shift(torch.eye(2).to_sparse()).is_sparse


def reductions(team):
    me, size = team.index, team.size
    for row in zip(*map(tensors_of, range(size)), strict=True):
        totals = torch.stack(row).to(torch.complex128).cumsum(0)
        totals = (totals if row[0].is_complex() else totals.real).to(row[0].dtype)
        same(team.allreduce(row[me]), totals[-1])
        same(team.scan(row[me]), totals[me])
        same(team.allreduce({"a": [row[me]], "n": 1}, each=True)["a"][0], totals[-1])
        out = row[me].resolve_conj().clone(memory_format=torch.contiguous_format)
        assert team.allreduce(out, out=out) is out
        same(out, totals[-1])
    same(team.allreduce(torch.tensor([me]), torch.maximum), torch.tensor([size - 1]))
    same(team.allreduce(torch.tensor([me == 1]), "||"), torch.tensor([True]))
    same(team.allreduce(torch.ones(1, requires_grad=True) * 2), torch.tensor([2.0 * size]))
    for odd in (torch.ones(3, 1), torch.ones(3).bfloat16()):
        with pytest.raises(pi.FormatMismatch, match=r"float32 with shape \(3,\)"):
            team.allreduce(odd if me else torch.ones(3))
    for value, options, words in [
        (torch.tensor([100], dtype=torch.int8), {}, "int8 is outside"),
        (torch.ones(2, device="meta"), {}, "on a GPU or another device"),
        ([torch.ones(2)], {}, "each=True"),
        (torch.ones(2), {"out": torch.ones(1).expand(2)}, "read-only"),
        (torch.ones(2).short(), {"out": torch.ones(2).bfloat16()}, "one shape and dtype"),
    ]:
        with pytest.raises(pi.FormatError, match=words):
            team.allreduce(value, **options)


def training(team):
    torch.manual_seed(team.index)
    model = torch.nn.Sequential(torch.nn.Linear(4, 9), torch.nn.Tanh(), torch.nn.Linear(9, 1))
    stale = model(torch.ones(4)).sum()
    for parameter in model.double().parameters():
        team.broadcast(parameter, out=parameter)
    alone, x = copy.deepcopy(model), team.broadcast(torch.rand(30, 4).double())
    alone(x).square().sum().backward()
    model(x[team.index :: team.size]).square().sum().backward()
    slopes = {name: parameter.grad for name, parameter in model.named_parameters()}
    team.allreduce(slopes, each=True, out=slopes)
    for ours, theirs in zip(model.parameters(), alone.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


def grids(team):
    grid, whole = team.grid(9, periodic=True), torch.arange(18.0).reshape(9, 2).bfloat16()
    u = grid.scatter(whole)
    grid.exchange(u)
    same(u, whole[torch.arange(grid.slices[0].start - 1, grid.slices[0].stop + 1) % 9])
    same(team.broadcast(grid.gather(u)), whole)


def work():
    for check in (moves, reductions, training, grids):
        check(team)
    slope = torch.ones(2, 3, requires_grad=True)
    if team.index == 1:
        channel.write("%^f %lf %o", slope.bfloat16(), slope.sum(), slope.T)
        channel.write("%^f", slope)
        typed.send(slope[0])
    if team.index:
        total.write("%+/^f", slope)
        return
    table, number, tensor = channel.read("%^f %lf %o")
    assert (type(table), table.tolist(), number) == (np.ndarray, slope.tolist(), 6)
    same(tensor, slope.T)
    with pytest.raises(pi.FormatError, match="holds bfloat16"):
        channel.read("%^hd", out=slope.bfloat16())
    out = torch.zeros(2, 3)
    assert channel.read("%^f", out=out) is out and (out == 1).all()
    same(typed.receive(), slope[0])
    assert total.reduce("%+/^f", own=slope).tolist() == [[3] * 3] * 2
    print("all agree")


torch.set_num_threads(1)
pilot = pi.configure()
workers = [pilot.process(work) for _ in range(2)]
channel, total = pilot.channel(workers[0], pi.MAIN), pilot.reducer(workers, pi.MAIN)
typed = pilot.channel(workers[0], pi.MAIN, carries=torch.Tensor)
team = pilot.team([pi.MAIN, *workers])
pilot.run(work)
