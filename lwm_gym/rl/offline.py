"""Episodes as a Minari dataset with a step for every frame, whatever the action mode that they were played in."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import minari
import numpy as np
import torch
from minari.data_collector import EpisodeBuffer

from ..body.poses import relative
from ..body.skeleton import POSE_DIM
from ..envs.actions import joint_action
from ..envs.episode_state import EpisodeState
from ..envs.lifted_ego import LiftedEgoEnv
from ..evaluation.episodes import Actor, start_episode
from ..evaluation.outcomes import errors_from


def play_frames(env: LiftedEgoEnv, agent: Actor, number: int, seed: int) -> EpisodeBuffer:
    """The episode of task `number`, as `lwm eval` would play it. A step's reward goes to its last frame."""
    task = env.tasks.sample(np.random.default_rng(), number)
    with env.watch() as states:
        observation, agent_seed = start_episode(env, task, number, seed)
        agent.reset(agent_seed)
        while env.episode_state.frames_left:
            observation = env.step(agent.act(observation))[0]
    frames = [_frames_of(state) for state in states]
    columns = {key: np.concatenate([part[key] for part in frames]) for key in frames[0]}
    last = np.arange(1, len(columns["reward"])) == len(columns["reward"]) - 1
    return EpisodeBuffer(
        seed=seed,
        options={"task": number},
        observations={key: columns.pop(key) for key in ("image", "goal_image", "pose")},
        actions=columns.pop("action")[1:],
        rewards=list(columns.pop("reward")[1:]),
        terminations=list(last),
        truncations=list(np.zeros_like(last)),
        infos=columns,
    )


def _frames_of(state: EpisodeState) -> dict[str, np.ndarray]:
    """(T, ...) each. The goal and the error refer to the goal that the step was taken for."""
    shot = state.shot
    count = len(shot.frames)
    report = state.batch.report
    goal = int(report.goals[0])
    alone = replace(state.task, goal_poses=state.task.goal_poses[goal])
    pictures = torch.stack([shot.frames, shot.goal_image.expand_as(shot.frames)]).movedim(2, -1).numpy()
    return {
        "image": pictures[0],
        "goal_image": pictures[1],
        "pose": relative(shot.poses, state.task.origin).numpy(),
        "action": joint_action(state.joint_actions[:count].numpy()).clip(-1, 1),
        "reward": np.append(np.zeros(count - 1), float(report.rewards[0])),
        "goal": np.full(count, goal),
        "mje" if state.task.has_body else "camera_error": errors_from(alone, shot.poses)[:, 2].numpy(),
    }


def write_dataset(dataset_id: str, env: LiftedEgoEnv, episodes: Iterable[EpisodeBuffer], **about: Any) -> Any:
    """A new dataset in Minari's folder, stored an episode at a time. `about` is Minari's metadata."""
    image = env.observation_space["image"]
    pose = gym.spaces.Box(-np.inf, np.inf, (POSE_DIM,), np.float32)
    dataset = minari.create_dataset_from_buffers(
        dataset_id,
        [],
        observation_space=gym.spaces.Dict(image=image, goal_image=image, pose=pose),
        action_space=gym.spaces.Box(-1, 1, (POSE_DIM,), np.float32),
        jpeg_encoding=False,  # which would alter the frames
        **about,
    )
    for episode in episodes:
        dataset.update_dataset_from_buffer([episode])
    return dataset
