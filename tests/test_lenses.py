"""Pinhole lenses, and the lens of a user's own pictures."""

import math
import warnings

import cv2
import numpy as np
import pytest
import torch
from conftest import make
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from lwm_gym.body.camera import Camera, Lens, pixel_rays
from lwm_gym.body.poses import STANDING, transform
from lwm_gym.core.images import through_lens
from lwm_gym.importers.pictures import LensHints, open_picture
from lwm_gym.sim.homes import make_home
from lwm_gym.sim.render import render

PICTURE = np.random.default_rng(0).integers(0, 255, (6, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)


def degrees_across(lens):
    return math.degrees(2 * float(lens.unproject(torch.tensor([0.5, 0.0]))[0].asin()))


@given(st.floats(250, 700), st.floats(-0.15, 0.15), st.floats(-0.005, 0.005), st.booleans())
def test_a_calibration_projects_as_opencv_does(focal, k1, small, fisheye):
    distortion = np.array([k1, -k1 / 4, small, -2 * small])
    lens = Lens.from_calibration([focal, 1.02 * focal, 170, 115, *distortion], 320, 240, fisheye)
    rays = pixel_rays(lens, 8).double().view(-1, 3)
    matrix = np.array([[focal, 0, 170], [0, 1.02 * focal, 115], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    pixels = project(rays.numpy()[:, None], np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0]
    ticks = (np.arange(8) + 0.5) / 8
    np.testing.assert_allclose(
        pixels, np.stack(np.meshgrid(ticks * 320, ticks * 240), -1).reshape(-1, 2) - 0.5, atol=0.02
    )
    np.testing.assert_allclose((lens.project(rays).numpy() + 0.5) * [320, 240] - 0.5, pixels, atol=0.02)


@given(st.floats(1.0, math.pi - 1e-3), st.floats(0, math.tau), st.floats(-0.2, 0.2))
def test_a_pinhole_shows_nothing_from_beside_or_behind_it(off_axis, around, k1):
    point = torch.tensor([math.cos(around), math.sin(around), 1 / math.tan(off_axis)])
    assert Lens.from_calibration([300, 300, 160, 120, k1, 0], 320, 240).project(point).abs().max() > 0.5


def test_a_picture_through_another_lens_is_what_that_lens_sees():
    pose = transform(STANDING, torch.tensor([3.0, 2.5, 0, 0, 0, 0.3]))
    narrow = Lens.from_fov(60, 4 / 3)
    wide, truth = (render(make_home(0), Camera(lens), 128, pose)[0] / 255 for lens in (Lens(), narrow))
    assert (through_lens(wide[None], Lens(), narrow) - truth).abs().mean() < 0.02 < (wide - truth).abs().mean() / 3


@pytest.mark.parametrize("suffix", ["jpg", "heic"])
@pytest.mark.parametrize(("orientation", "degrees"), [(1, 67.3), (6, 53.1)])
def test_exif_gives_the_lens_of_the_upright_picture(tmp_path, suffix, orientation, degrees):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    Image.fromarray(PICTURE).save(tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=95)
    picture = open_picture(tmp_path / f"a.{suffix}")
    assert np.abs(np.array(picture.image) / 1 - np.rot90(PICTURE, -(orientation == 6))).mean() < 8
    lens, assumption = LensHints().lens_of(picture)
    assert degrees_across(lens) == pytest.approx(degrees, abs=0.1) and not assumption


def test_an_episode_takes_its_pictures_lens_and_the_next_one_does_not(encoder):
    env = make(world_model="reproject").unwrapped
    pictures = {"image": PICTURE, "goal_image": PICTURE}
    with pytest.warns(UserWarning, match="ordinary camera.*'fov'"):
        observation, _ = env.reset(options=pictures)
    assert degrees_across(env.camera.lens) == pytest.approx(65, abs=0.01)
    assert np.abs(observation["image"][2, [2, -3]] / 1 - PICTURE[0, [0, -1]]).max() < 12  # nothing is cropped
    with warnings.catch_warnings(action="error"):
        env.reset(options=pictures | {"fov": 50})
    assert env.dynamics.objective.lens == env.policy.camera.lens == env.task.camera.lens == Lens.from_fov(50, 4 / 3)
    env.reset(seed=0)
    assert env.camera == env.policy.camera == Camera() and not env.dynamics.world_model.depth_model.config.encoder


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fov": 1.1}, "from 5 to 150 degrees"),
        ({"fov": "wide"}, "from 5 to 150 degrees"),
        ({"fov": 60, "calibration": (100, 100, 64, 48)}, "leave one of them out"),
        ({"calibration": (525, 525, 320, 240)}, "does not fit pictures of 128 × 96"),
        ({"calibration": (100, 100)}, "fx, fy, cx, cy"),
        ({"fisheye": True}, "give its fov"),
        ({"lens": 60}, "must be a lwm_gym"),
    ],
)
def test_a_wrong_lens_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make().reset(options={"image": PICTURE, "goal_image": PICTURE} | options)
