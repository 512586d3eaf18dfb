import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from conftest import make, play

from lwm_agents import RandomAgent, UnconditionedAgent
from lwm_gym import RecordEpisodes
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
    agent, (observation, _) = RandomAgent(env, 0), env.reset(seed=0)
    done = False
    while not done:
        observation, _, done, _, _ = env.step(agent.act(observation))
    panels, (path,) = env.render(), env.paths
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


def test_human_rendering(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with pytest.warns(UserWarning, match="HumanRendering"), make(world_model="sim", render_mode="human") as env:
        env.reset(seed=0)
        env.step(env.action_space.sample())
        assert env.window.get_size() == (1192, 328)
