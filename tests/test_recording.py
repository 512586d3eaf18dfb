import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from conftest import make, play
from stable_baselines3.common.vec_env import VecVideoRecorder

from lwm_agents import RandomAgent, UnconditionedAgent
from lwm_gym import RecordEpisodes
from lwm_gym.envs.window import Window
from lwm_gym.sb3 import LiftedEgoVecEnv
from lwm_gym.world_models.simulator import Simulator


def decode(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


@pytest.mark.parametrize(
    ("mode", "fps", "format"),
    [
        ("waypoint", 4, "mp4"),
        ("joint", 10, "mp4"),
        ("waypoint", 15, "mp4"),
        ("waypoint", 30, "mp4"),
        ("joint", 4, "gif"),
    ],
)
def test_the_video_has_every_frame_in_order(mode, fps, format, tmp_path):
    env = make(action_mode=mode, world_model=Simulator(image_size=45), render_mode="rgb_array_list")
    env = RecordEpisodes(env, tmp_path / "my vidéos", fps=fps, format=format)
    agent = RandomAgent(env, 0)
    observation, _ = env.reset(seed=0)
    done = False
    while not done:
        observation, _, done, _, _ = env.step(agent.act(observation))
    panels = env.render()
    (path,) = env.paths
    video = decode(path)
    assert f"/{format};base64" in env._repr_html_() and env.render() == []
    assert video.shape == (25, *panels[0].shape)
    small_video, small_panels = (np.array(frames)[:, ::4, ::4].astype(np.int16) for frames in (video, panels))
    assert [np.abs(small_panels - frame).mean((1, 2, 3)).argmin() for frame in small_video] == list(range(25))


def test_earlier_videos_are_kept_and_a_cut_episode_is_saved(tmp_path):
    (tmp_path / "episode-0000.mp4").write_text("precious")
    with RecordEpisodes(make(world_model="sim"), tmp_path) as env:
        env.reset(seed=0)
        play(env, RandomAgent(env, 0))
        env.reset()
        env.step(env.action_space.sample())
    assert (tmp_path / "episode-0000.mp4").read_text() == "precious"
    assert [len(decode(path)) for path in env.paths] == [25, 9]
    assert len(list(tmp_path.iterdir())) == 3


def test_the_imagined_tile_is_what_the_named_model_expects(mode, tmp_path):
    def gap(model):
        with RecordEpisodes(make(action_mode=mode, world_model="sim"), tmp_path, imagined_by=model) as env:
            play(env, UnconditionedAgent(env, 0))
        video = decode(env.paths[0]).astype(np.int16)[:, 40:310]
        return np.abs(video[:, :, 304:592] - video[:, :, 600:888]).mean()

    assert 2 * gap("sim") < gap("reproject") < 40


def test_gymnasiums_own_wrappers(tmp_path):
    env = gym.wrappers.RecordVideo(make(world_model="sim", render_mode="rgb_array"), str(tmp_path / "new"))
    with gym.wrappers.RecordEpisodeStatistics(env) as env:
        steps = play(env, RandomAgent(env, 0))
    assert steps[-1][3]["episode"]["r"] == pytest.approx(sum(step[2] for step in steps))
    assert len(decode(next(tmp_path.glob("new/*.mp4")))) == 4


def last_frame_time(folder):
    """In seconds from the start of the folder's one video."""
    (path,) = folder.glob("*.mp4")
    return (len(decode(path)) - 1) / next(imageio_ffmpeg.read_frames(str(path)))["fps"]


def test_other_libraries_record_in_real_time(mode, tmp_path):
    settings = {"action_mode": mode, "world_model": "sim", "render_mode": "rgb_array"}
    with gym.wrappers.RecordVideo(make(goals=1, **settings), str(tmp_path / "gym")) as env:
        steps = len(play(env, RandomAgent(env, 0))) - 1
    envs = VecVideoRecorder(LiftedEgoVecEnv(1, **settings), str(tmp_path / "sb3"), lambda step: step == 0, 100)
    envs.reset()
    for _ in range(steps):
        envs.step(np.zeros((1, *envs.action_space.shape)))
    envs.close()
    assert last_frame_time(tmp_path / "gym") == last_frame_time(tmp_path / "sb3") == 2
    assert make(**settings | {"render_mode": "rgb_array_list"}).metadata["render_fps"] == 4


class Repeat(gym.Wrapper):
    def step(self, action):
        return [self.env.step(action) for _ in range(4)][-1]


def test_a_wrapper_that_repeats_actions_loses_no_frame(tmp_path):
    videos = []
    for wrapper, steps in ((Repeat, 2), (gym.Wrapper, 8)):
        env = make(action_mode="joint", world_model="sim", goals=4, goal_horizon=2)
        env = RecordEpisodes(wrapper(env), tmp_path, imagined_by="reproject")
        env.reset(seed=0)
        for _ in range(steps):
            env.step(np.full(48, 0.02))
        videos.append(decode(env.paths[0]))
    assert len(videos[0]) == 9 and np.array_equal(*videos)


@pytest.mark.parametrize("limit", [None, 1])
def test_each_episode_behind_autoreset_has_a_video(limit, tmp_path):
    env = gym.wrappers.Autoreset(make(world_model="sim", goals=2 if limit else 1, max_episode_steps=limit))
    with RecordEpisodes(env, tmp_path) as env:
        env.reset(seed=0)
        for _ in range(4):
            env.step(np.zeros(8))
    assert [len(decode(path)) for path in env.paths] == [9, 9]


@pytest.mark.parametrize("count", [None, 2])
def test_the_window_plays_every_frame_of_one_env(count, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []
    monkeypatch.setattr(
        pygame.display, "flip", lambda: shown.append(pygame.surfarray.array3d(pygame.display.get_surface()))
    )
    monkeypatch.setattr("lwm_gym.envs.lifted_ego._make_window", lambda: Window(1000))
    settings = {"world_model": "sim", "render_mode": "human"}
    env = gym.make_vec("LiftedEgo-v0", count, **settings) if count else make(**settings)
    listed = make(world_model="sim", render_mode="rgb_array_list")
    for each in (env, listed):
        each.reset(seed=0)
        each.step(np.zeros(each.action_space.shape))
    env.close()
    assert np.abs(np.swapaxes(shown, 1, 2).astype(np.int16) - listed.render()).mean() < 0.1
    assert len(shown) == 9 and pygame.display.get_surface() is None
