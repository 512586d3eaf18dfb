"""The CPU's fast paths give what torch's own operators give."""

import os
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from lwm_gym.networks import onednn
from lwm_gym.networks.onednn import attention, dense
from lwm_gym.world_models.reproject.blending import blend


def randn(seed, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in shapes]


needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")


@contextmanager
def through_onednn():
    """Yields a spy on the operator. It is chosen only with AVX-512, for speed, but runs on any CPU."""
    operator = torch.ops.mkldnn._linear_pointwise
    with (
        mock.patch.object(onednn, "_SUITS", True),
        mock.patch.object(torch.ops.mkldnn, "_linear_pointwise", side_effect=operator) as spy,
    ):
        yield spy


@given(st.integers(0, 99), st.integers(2, 9), st.integers(8, 30), st.sampled_from([0.1, 3, 1000]))
def test_blending_is_bicubic_lookup_even_far_past_the_border(seed, side, size, reach):
    images, flow, shares = randn(seed, (3, 3, size, size), (3, 2, 2, side, side), (3, 2, side, side))
    images = (64 * images + 128).clamp(0, 255).byte()
    chosen = torch.tensor([[0, 1], [2, 0], [1, 1]])
    by_torch = blend(images, chosen, (reach * flow).requires_grad_(), shares.relu())
    assert by_torch.requires_grad
    torch.testing.assert_close(
        blend(images, chosen, reach * flow, shares.relu()), by_torch, atol=2e-2 if reach > 3 else 1e-3, rtol=0
    )


def test_blending_stays_inside_its_images_when_the_flow_is_not_finite():
    flow = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38]).repeat(8).view(1, 1, 2, 4, 4)
    sums = blend(torch.full((1, 3, 8, 8), 255).byte(), torch.tensor([[0]]), flow, torch.ones(1, 1, 4, 4))
    torch.testing.assert_close(sums, torch.ones(1, 4, 8, 8))


@needs_onednn
@given(st.integers(0, 99), st.integers(0, 40), st.booleans())
@torch.no_grad()
def test_dense_is_linear_on_strided_inputs_and_sliced_weights(seed, rows, gelu):
    x, weight, bias = randn(seed, (2, 24, rows), (30, 24), (30,))
    expected = functional.linear(x.mT, weight[10:], bias[10:])
    expected = functional.gelu(expected, approximate="tanh") if gelu else expected
    with through_onednn() as operator:
        torch.testing.assert_close(dense(x.mT, weight[10:], bias[10:], gelu), expected, atol=1e-4, rtol=0)
    assert operator.called == (rows > 0)


@needs_onednn
@given(st.integers(0, 99), st.sampled_from([5, 196, 600]), st.sampled_from([1, 2]))
@torch.no_grad()
def test_attention_is_torchs_at_any_length(seed, length, pasts):
    queries, past = randn(seed, (2, 196, 3, 16), (2, pasts, length, 3, 16))
    parts = queries.transpose(1, 2), *past.transpose(2, 3).expand(-1, 2, -1, -1, -1)
    expected = functional.scaled_dot_product_attention(*parts, scale=0.3)
    with through_onednn() as operator:
        torch.testing.assert_close(attention(*parts, 0.3), expected, atol=1e-4, rtol=0)
    assert operator.called == (length > 5)


def test_a_first_run_draws_and_predicts_the_same_bits_as_later_ones(tmp_path):
    code = """
import numpy, torch
from lwm_gym.body.camera import Camera
from lwm_gym.body.skeleton import DEFAULT_OFFSETS
from lwm_gym.sim import actor, homes, render
from lwm_gym.world_models.reproject.blending import blend
poses = actor.act_out(homes.make_home(3), 16, numpy.random.default_rng(0))
print(render.render_colours([homes.make_home(3)], Camera(), 32, poses, DEFAULT_OFFSETS).tolist())
torch.manual_seed(0)
chosen = torch.arange(4).repeat(2, 1)
images = torch.randint(256, (4, 3, 16, 16)).byte()
print(blend(images, chosen, torch.randn(2, 4, 2, 8, 8), torch.rand(2, 4, 8, 8)).tolist())
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled, cached = (subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(2))
    assert any(tmp_path.rglob("*.nbc")) and hash(compiled) == hash(cached)
