"""Orienting a camera by edges, and guessing at a goal that no frame shows."""

import math

import pytest
import torch
from fake_device import DEVICE, FakeDevice
from hypothesis import given, settings
from hypothesis import strategies as st

from lwm_gym.body.camera import Camera, Lens, axes_looking, pixel_rays
from lwm_gym.body.poses import STANDING, transform, turn_angle, yaw_matrix
from lwm_gym.body.skeleton import DEFAULT_OFFSETS
from lwm_gym.core.images import resize, to_uint8
from lwm_gym.core.records import Context
from lwm_gym.locating.edges import find_edges, take_bearings
from lwm_gym.planning.finding import carry_on
from lwm_gym.world_models.reproject.keyframes import Keyframes

PINHOLE = Lens.from_calibration([525, 525, 319.5, 239.5], 640, 480)


def tiled_room(lens, axes):
    """The picture that a camera with `axes` takes in a box with square tiles."""
    rays = pixel_rays(lens, 448) @ axes.T
    hits = rays / rays.abs().amax(-1, keepdim=True)
    return to_uint8(resize(0.3 + 0.4 * ((3.3 * hits).floor().sum(-1) % 2).expand(3, -1, -1), 224))


def remembered(lens, image, axes):
    ones = torch.ones(1, 8, 8)
    return Keyframes.place(lens, image[None], ones, ones, ones[None], torch.zeros(1, 3), axes[None], imagined=False)


def looking(roll, pitch, heading):
    return axes_looking(torch.tensor([roll, pitch, heading], dtype=torch.float32))


@pytest.mark.parametrize("lens", [PINHOLE, Lens()])
@settings(max_examples=6)
@given(st.floats(-0.2, 0.2), st.floats(-0.2, 0.6), st.floats(-math.pi, math.pi), st.floats(-math.pi, math.pi))
def test_edges_orient_a_camera_that_faces_any_way(lens, roll, pitch, heading, room_heading):
    room = yaw_matrix(torch.tensor(room_heading))
    first = looking(0, 0.3, 0.4)
    goal = looking(roll, pitch, heading)
    bearings = take_bearings(lens, remembered(lens, tiled_room(lens, first), room @ first), tiled_room(lens, goal))
    assert bearings.trust == 1
    assert turn_angle(bearings.axes.mT @ room @ goal).min() < 0.05  # a wall seen square on tells least
    assert bearings.misfit(torch.stack([room @ goal, room @ looking(roll, pitch, heading + 0.5)])).diff() > 0.1


@pytest.mark.parametrize("roll", [-1.5, 1.6, 3.1])
def test_edges_orient_a_camera_that_is_held_on_its_side_or_upside_down(roll):
    first = looking(roll, 0.5, 0.4)
    goal = looking(roll + 0.1, 0.6, 2.4)
    keyframes = remembered(PINHOLE, tiled_room(PINHOLE, first), first)
    bearings = take_bearings(PINHOLE, keyframes, tiled_room(PINHOLE, goal))
    assert turn_angle(bearings.axes.mT @ goal).min() < 0.05


def test_a_photograph_that_is_wrongly_taken_for_level_still_gives_the_turn():
    first = looking(0.1, 0.7, 0.4)
    goal = looking(0, 0.5, 0.9)
    assumed = looking(0, 0.26, 0)
    keyframes = remembered(PINHOLE, tiled_room(PINHOLE, first), assumed)
    bearings = take_bearings(PINHOLE, keyframes, tiled_room(PINHOLE, goal))
    assert turn_angle(bearings.axes.mT @ assumed @ first.T @ goal).min() < 0.03


@pytest.mark.parametrize("kind", ["black", "white", "blotches"])
def test_edges_count_for_nothing_where_there_is_no_room(kind):
    blotches = resize(torch.rand(3, 24, 24, generator=torch.Generator().manual_seed(0)), 224, "bicubic").clamp(0, 1)
    image = to_uint8({"black": 0 * blotches, "white": 0 * blotches + 1, "blotches": blotches}[kind])
    bearings = take_bearings(PINHOLE, remembered(PINHOLE, image, looking(0, 0.3, 0)), image)
    assert bearings.trust == 0
    assert not any(part.any() for part in bearings.normal_equations(bearings.axes))


def test_bearings_are_taken_on_the_pictures_device():
    axes = looking(0, 0.3, 0.4)
    image = tiled_room(PINHOLE, axes)
    keyframes = remembered(PINHOLE, image, axes)
    with FakeDevice():
        bearings = take_bearings(
            PINHOLE, Keyframes(*(part.to(DEVICE) for part in vars(keyframes).values())), image.to(DEVICE)
        )
        assert bearings.axes.device == DEVICE
        assert turn_angle(bearings.axes.cpu().mT @ axes).min() < 0.03


def test_a_black_surround_is_no_edge():
    image = torch.zeros(3, 224, 224, dtype=torch.uint8)
    image[:, 41:183, 22:200] = 150
    assert find_edges(PINHOLE, image).weights.sum() < 1e-3


def test_a_camera_carries_on_as_it_was_moving():
    camera = Camera(PINHOLE)
    path = transform(STANDING, torch.tensor([[0, 0.1 * frame, 0, 0, 0, 0.05 * frame] for frame in range(12)]))
    context = Context.from_path(torch.zeros(1, 4, 3, 8, 8), path[None, :4], DEFAULT_OFFSETS[None])
    reached = carry_on(camera, context, 8)
    origins, axes = camera.extrinsics(path)
    assert turn_angle(reached.axes[0].T @ axes[-1]) < 1e-3
    assert (reached.origins[0] - origins[-1]).norm() < 0.5 * (origins[3] - origins[-1]).norm()
    still = carry_on(camera, context.last(1), 8)
    assert torch.allclose(still.origins[0], origins[3], atol=1e-5)
