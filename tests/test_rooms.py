"""The rooms that `peva-mini` guesses where it has seen nothing."""

import math

import numpy as np
import pytest
import torch
from conftest import lwm
from hypothesis import given
from hypothesis import strategies as st

from lwm_gym.body.poses import actions_along, euler_to_matrix, transform
from lwm_gym.body.skeleton import DEFAULT_OFFSETS
from lwm_gym.core.devices import Runtime
from lwm_gym.core.images import to_uint8
from lwm_gym.core.noise import seeded_noise
from lwm_gym.core.records import Context
from lwm_gym.datasets.dataset import Dataset, Header
from lwm_gym.loading.parts import load_world_model
from lwm_gym.loading.registry import WORLD_MODELS
from lwm_gym.sim.actor import act_out
from lwm_gym.sim.homes import UNSEEN_HOMES, make_home
from lwm_gym.sim.render import render
from lwm_gym.training.rooms import novelty
from lwm_gym.training.windows import Windows
from lwm_gym.training.world_model import psnr
from lwm_gym.world_models.rooms.filling import log_nearness, world_rays
from lwm_gym.world_models.rooms.patches import find_patches
from lwm_gym.world_models.rooms.scaling import rescale


class Turn:
    """One frame of a home, and then a turn on the spot through `angle`."""

    def __init__(self, home, angle, size=64):
        self.guide = load_world_model("reproject", Runtime()).at_size(size)
        pose = act_out(make_home(home), 9, np.random.default_rng(home))[0]
        frames = torch.zeros(9, 6)
        frames[:, :3] = pose[:3]
        frames[:, 5] = torch.linspace(0, angle, 9)
        self.poses = transform(torch.cat([0 * pose[:3], pose[3:]]).expand(9, -1), frames)
        self.images, self.depth = render(make_home(home), self.guide.camera, size, self.poses[[0, -1]])
        self.context = Context.from_path(self.images[None, :1], self.poses[None, :1], DEFAULT_OFFSETS[None])
        memories = self.guide.encode(None, self.context)
        self.sources = self.guide.sources(memories, self.poses[None, -1:], DEFAULT_OFFSETS[None])

    def predict(self, name, seed=0):
        model = load_world_model(name, Runtime()).at_size(self.guide.image_size).with_constraints(False)
        state = model.observe(None, self.context)
        return to_uint8(model.rollout(state, actions_along(self.poses)[None], seeded_noise(seed, 1)).frames[:, -1])


@pytest.fixture(scope="module")
def network():
    return WORLD_MODELS.read("peva-mini").rooms


@pytest.fixture(scope="module")
def turn():
    return Turn(UNSEEN_HOMES[0], 1.2)


def test_a_guessed_room_is_nearer_the_truth_than_a_blur(network):
    turns = [Turn(home, 2) for home in UNSEEN_HOMES[:16]]
    gains, errors = [], []
    for one in turns:
        ours, blur = (psnr(one.predict(name), one.images[-1:]) for name in ("peva-mini", "reproject"))
        gains.append(float(ours - blur))
        rays = world_rays(one.guide.camera.lens, one.sources.axes, 64)
        nearness = log_nearness(network(find_patches(one.sources)), rays).amax(1)
        errors.append(float((nearness + one.depth[-1].flatten().log()).abs().median()))
    assert np.mean(gains) > 1 and np.median(errors) < 0.2


@pytest.mark.parametrize("size", [48, 64, 224])
def test_seeds_change_what_is_unseen_and_nothing_that_is_seen(size):
    turn = Turn(UNSEEN_HOMES[1], 1.2, size)
    known = turn.guide.draw(turn.sources).known.expand(-1, 3, -1, -1)
    first, again, other = (turn.predict("peva-mini", seed).float() for seed in (0, 0, 1))
    assert first.equal(again) and (first - other)[known < 0.01].abs().mean() > 1
    assert (first - turn.predict("reproject"))[known > 0.999].abs().max() <= 1


@given(st.floats(-math.pi, math.pi))
def test_turning_the_patches_turns_the_room(network, turn, angle):
    patches = find_patches(turn.sources)
    rotation = euler_to_matrix(torch.tensor([0, 0, angle]))
    turned = patches._replace(places=patches.places @ rotation.T, normals=patches.normals @ rotation.T)
    rays = world_rays(turn.guide.camera.lens, turn.sources.axes, 8)
    before = log_nearness(network(patches), rays).amax(1)
    torch.testing.assert_close(log_nearness(network(turned), rotation @ rays).amax(1), before, atol=1e-3, rtol=0)


def test_a_row_with_fewer_keyframes_than_its_batch_gets_its_own_room(network, turn):
    padded = turn.sources._replace(chosen=torch.tensor([[0, -1, -1]]))
    patches = find_patches(padded)
    patches.colours[:, 64:] = 1
    torch.testing.assert_close(network(patches), network(find_patches(turn.sources)), atol=1e-4, rtol=0)


@given(st.integers(1, 40), st.integers(1, 40))
def test_rescaling_is_torchs(old, new):
    images = torch.rand(2, 3, old, old, generator=torch.Generator().manual_seed(old))
    expected = torch.nn.functional.interpolate(images, new, mode="area" if new < old else "bilinear")
    torch.testing.assert_close(rescale(images, new), expected, atol=1e-5, rtol=0)


def test_patches_face_the_camera_that_saw_them():
    patches = find_patches(Turn(UNSEEN_HOMES[0], 0).sources)
    assert ((patches.normals * patches.places).sum(2) < 0).all()


def test_training_favours_windows_that_reveal_more(actor_data):
    plain = Windows([actor_data], 8, 1)
    means = []
    for windows in (plain, plain.favouring(lambda recording: novelty(recording, 8))):
        starts = windows.sample(np.linspace(0, 0.999, 40), 1).starts
        means.append(np.mean([novelty(recording, 8)[start] for recording, start in starts]))
    assert means[1] > 1.2 * means[0]


def test_rooms_are_learned_from_depth_and_tuned_without_it(actor_data, tmp_path, network, capsys):
    recording = next(iter(Dataset(actor_data).recordings.values()))
    flat = Dataset.create(tmp_path / "flat", Header())
    flat.add("a", recording.labels, recording.read("images"), *recording.body())
    job = "train world-model --steps 2 --batch-size 3"
    with pytest.raises(SystemExit):
        lwm(job, "--guide reproject --rooms --data", flat.folder, "--out", tmp_path / "new")
    assert "leave --rooms out" in capsys.readouterr().err
    lwm(job, "--guide reproject --rooms --data", actor_data, "--out", tmp_path / "new")
    assert WORLD_MODELS.read(tmp_path / "new").rooms
    lwm(job, "--init peva-mini --data", flat.folder, "--out", tmp_path / "tuned")
    assert not WORLD_MODELS.read(tmp_path / "tuned").rooms.wall_head.bias.equal(network.wall_head.bias)


def test_motion_can_be_replayed_in_more_homes_than_the_usual(mocap, tmp_path):
    for words in ("", "--home-count 10000"):
        lwm("data import", mocap / "train", "--replays 3", words, "--out", tmp_path / "data")
    homes = [recording.labels.home for recording in Dataset(tmp_path / "data").recordings.values()]
    assert min(homes) < 200 < max(homes) < UNSEEN_HOMES[0]
