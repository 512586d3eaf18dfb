import numpy as np
import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file

from lwm_gym.body.camera import Camera, pixel_rays
from lwm_gym.body.kinematics import joint_positions
from lwm_gym.body.poses import actions_along
from lwm_gym.body.skeleton import HEAD, PELVIS, RIGHT_HAND
from lwm_gym.core.images import resize
from lwm_gym.sim.actor import act_out
from lwm_gym.sim.homes import TRAINING_HOMES, UNSEEN_HOMES, make_home
from lwm_gym.sim.render import render, render_arms


@pytest.fixture(scope="module")
def motions():
    return [act_out(make_home(seed), 240, np.random.default_rng(seed)) for seed in range(12)]


def test_homes_repeat_and_differ():
    assert make_home.__wrapped__(3).digest() == make_home(3).digest() != make_home(4).digest()
    assert not set(TRAINING_HOMES) & set(UNSEEN_HOMES)


def test_any_resolution_shows_the_same_view(motions):
    small, large = (render(make_home(0), Camera(), size, motions[0][::40])[0] for size in (37, 148))
    assert (resize(large, 37).float() - small).abs().mean() < 6
    assert (small[0].float() - small[3]).abs().mean() > 20


def test_depth_ends_on_surfaces(motions):
    home, camera, poses = make_home(0), Camera(), motions[0][::40]
    origins, axes = camera.extrinsics(poses)
    depth = render(home, camera, 96, poses)[1].flatten(1)
    points = (pixel_rays(camera.lens, 96).view(-1, 3) * depth[..., None]) @ axes.mT + origins[:, None]
    assert np.quantile(np.minimum(home.clearance(points.numpy()), points[..., 2].abs().numpy()), 0.9) < 0.03


def test_a_raised_hand_is_drawn_where_it_projects():
    pose, camera = torch.zeros(48), Camera()
    pose[3:].view(15, 3)[8:11, 2] = torch.pi / 2  # the right arm points forward
    x, y = (camera.lens.project(camera.to_camera(joint_positions(pose), pose))[RIGHT_HAND] + 0.5) * 64
    coverage = render_arms(camera, 64, pose)[3]
    assert coverage[int(y), int(x)] == 1 and coverage[:, :28].sum() == 0


def test_the_actor_keeps_out_of_furniture(motions):
    for seed, poses in enumerate(motions):
        joints = joint_positions(poses).numpy()
        assert make_home(seed).clearance(joints[:, [PELVIS, HEAD]]).min() > 0.05
        assert (make_home(seed).clearance(joints) == 0).any(1).mean() < 0.02


def test_the_actor_moves_about_as_much_as_people_in_nymeria(motions):
    spread = torch.cat([actions_along(poses) for poses in motions]).std(0)
    ratio = spread / load_file(ROOT / "tests/golden/kinematics.safetensors")["action_var"].sqrt()
    assert 0.7 < ratio.median() < 1.4
    assert ratio.min() > 0.33 and ratio.max() < 3
