import imageio_ffmpeg
import numpy as np
from conftest import make, play

from lwm_agents import RandomAgent
from lwm_gym import RecordEpisodes


def decode(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


def test_the_video_has_every_frame_in_order(mode, tmp_path):
    env = RecordEpisodes(make(action_mode=mode, world_model="sim", render_mode="rgb_array"), tmp_path / "my vidéos")
    agent, (observation, _) = RandomAgent(env, 0), env.reset(seed=0)
    panels, done = env.unwrapped.render_step(), False
    while not done:
        observation, _, done, _, _ = env.step(agent.act(observation))
        panels += env.unwrapped.render_step()
    assert np.array_equal(env.render(), panels[-1])
    (path,) = env.paths
    video = decode(path)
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
