"""Users' own agents, models, wrappers and pictures. The docs' examples cover the ones that work."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import make
from PIL import Image

from lwm_agents import Agent, CEMAgent, RandomAgent
from lwm_gym import Scorer, check_agent, check_world_model
from lwm_gym.body.camera import Camera
from lwm_gym.core.devices import Runtime
from lwm_gym.core.errors import needs_extra
from lwm_gym.importers.pictures import open_picture, to_square
from lwm_gym.loading.parts import load_world_model


def agent_that(act):
    class Faulty(RandomAgent):
        def act(self, observation):
            action = act(self, observation)
            return np.zeros(8) if action is None else action

    return Faulty


AGENT_FAULTS = {
    r"shape \(8,\)": lambda agent, obs: np.zeros(4),
    "finite": lambda agent, obs: np.full(8, np.nan),
    "alter the observation": lambda agent, obs: obs["image"].fill(0),
    "step or reset": lambda agent, obs: agent.env.step(np.zeros(8)) and None,
    "env's generator": lambda agent, obs: agent.env.np_random.random(8),
    "repeat itself": lambda agent, obs: np.random.default_rng().random(8),
    "goal pose": lambda agent, obs: agent.env.unwrapped.task.goal_poses[0, :8].tanh().numpy(),
}


@pytest.mark.parametrize("message", AGENT_FAULTS)
def test_check_agent_finds(message):
    with pytest.raises(AssertionError, match=message):
        check_agent(agent_that(AGENT_FAULTS[message]), make(world_model="sim", goals=2))


DISTURBANCES = {
    "step": lambda env: env.step(np.zeros(8)),
    "reset": lambda env: env.reset(options={"task": env.task}),
    "switch": lambda env: setattr(env, "episode_state", env.episode_state.under(replace(env.dynamics))),
}


@pytest.mark.parametrize("name", DISTURBANCES)
def test_check_agent_finds_a_disturbed_episode_though_the_generator_is_put_back(name):
    calls = []

    def act(agent, observation):
        assert not calls, "the first disturbance went unnoticed"
        calls.append(name)
        env = agent.env.unwrapped
        rng_state = env.np_random.bit_generator.state
        DISTURBANCES[name](env)
        env.np_random.bit_generator.state = rng_state

    with pytest.raises(AssertionError, match="step or reset"):
        check_agent(agent_that(act), make(world_model="sim", goals=2))


MODEL_FAULTS = {
    "uint8": lambda frames, actions: frames / 255,
    "alter its inputs": lambda frames, actions: (actions.zero_(), frames)[1],
    "keep no state": lambda frames, actions: frames + torch.randint_like(frames, 2),
    "same frames": lambda frames, actions: frames * 0,
    "rest of the batch": lambda frames, actions: frames.flip(0),
}


@pytest.mark.parametrize("message", MODEL_FAULTS)
def test_check_world_model_finds(message):
    class Faulty:
        image_size, context_frames, camera = 64, 1, Camera()

        def predict(self, context, actions, noise, fidelity):
            shades = (128 + 1000 * actions.sum(2).cumsum(1)).clamp(0, 250).byte()
            return MODEL_FAULTS[message](shades[..., None, None, None].repeat(1, 1, 3, 64, 64), actions)

    with pytest.raises(AssertionError, match=message):
        check_world_model(Faulty())


@pytest.mark.parametrize("name", ["peva-mini", "reproject", "sim"])
def test_the_bundled_models_pass_their_own_check(name):
    check_world_model(load_world_model(name, Runtime()))


def test_a_plan_of_the_wrong_shape_is_told_the_right_one():
    class Flat(Agent):
        def plan(self, observation):
            return np.zeros(8)

    env = make(world_model="sim")
    observation = env.reset(seed=0)[0]
    with pytest.raises(ValueError, match=r"Flat.plan must return shape \(steps, 8\), got \(8,\)"):
        Flat(env).act(observation)
    with pytest.raises(ValueError, match=r"\(N, 8\)"):
        Scorer(env, observation)(np.zeros(8))


def test_the_scorer_gives_the_cost_that_the_env_reaches():
    env = make(action_mode="joint", world_model="sim", goals=1)
    plans = np.random.default_rng(0).normal(0, 0.02, (3, 8, 48))
    costs = Scorer(env, env.reset(seed=0)[0])(plans.reshape(3, -1))
    assert [env.step(action) for action in plans[2]][-1][-1]["cost"] == pytest.approx(costs[2], rel=0.01)


@pytest.mark.parametrize(
    "wrap",
    [
        gym.wrappers.FlattenObservation,
        lambda env: gym.wrappers.FrameStackObservation(env, 2),
        lambda env: gym.wrappers.TransformAction(env, lambda action: -action, env.action_space),
    ],
)
def test_agents_refuse_wrappers_that_would_mislead_them(wrap):
    env = gym.wrappers.RecordEpisodeStatistics(wrap(make(world_model="sim")))
    assert env.reset(seed=0)[0] in env.observation_space
    with pytest.raises(ValueError, match="changes the observations or actions"):
        CEMAgent(env)


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[play\]'"), needs_extra("play"):
        import not_installed  # noqa: F401


GREY = np.repeat(np.repeat(np.array([[10, 90], [170, 250]], np.uint8), 20, 0), 20, 1)


def sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path / "phone é.jpg", exif=exif, quality=100)
    return str(path / "phone é.jpg")


def saved(image):
    return lambda path: (image.save(path / "a.png"), path / "a.png")[1]


@pytest.mark.parametrize(
    "picture",
    [
        *(saved(Image.fromarray(GREY).convert(mode)) for mode in ("L", "P", "RGBA")),
        saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
        sideways,
        lambda _: np.array(Image.fromarray(GREY).convert("RGBA")),
        lambda _: np.stack([GREY / 255] * 3, -1),
        lambda _: GREY.tolist(),
    ],
)
def test_pictures_as_people_save_them(picture, tmp_path):
    assert (to_square(open_picture(picture(tmp_path)).image, 40) - torch.tensor(GREY).int()).abs().max() <= 2


def test_an_episode_from_own_pictures_has_no_pose_error(tmp_path):
    env = make(render_mode="rgb_array")
    observation, _ = env.reset(options={"image": GREY, "goal_image": GREY.T})
    _, reward, terminated, _, info = env.step(CEMAgent(env, 0, samples=4, iterations=1).act(observation))
    assert terminated and np.isfinite(reward) and "mje" not in info and env.render().shape == (328, 1192, 3)
    (tmp_path / "notes.png").write_text("hello")
    for bad, message in ((tmp_path / "notes.png", "notes.png as a picture"), (GREY * 1.0, "from 0 to 1")):
        with pytest.raises(ValueError, match=message):
            env.reset(options={"image": bad, "goal_image": GREY})
