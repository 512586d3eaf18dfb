"""Runs errands in the simulator while the agent plans in a learned model, and replans from what it sees."""

import gymnasium as gym
import numpy as np
import tyro

from lwm_gym.body.kinematics import joint_positions
from lwm_gym.body.poses import integrate
from lwm_gym.body.skeleton import LEFT_HAND, RIGHT_HAND
from lwm_gym.envs.unwrapping import unwrap
from lwm_gym.evaluation.agents import AgentSpec
from lwm_gym.sim.events import reaching_hands
from lwm_gym.sim.homes import make_home


def main(agent: str = "refine@joint,world_model=peva-mini", episodes: int = 32, first: int = 0) -> None:
    """`agent` is written as for `lwm eval`. The episodes are tasks `first`, `first` + 1, ..."""
    spec = AgentSpec.parse(agent, "waypoint")
    env = gym.make("LiftedEgo-v0", action_mode=spec.action_mode, world_model="sim", tasks="errands")
    planner = spec.build(env)
    errors = np.zeros((episodes, 3))
    reaches = []
    collided = np.zeros(episodes, bool)
    for episode in range(episodes):
        observation, _ = env.reset(seed=first + episode, options={"task": first + episode})
        planner.reset(first + episode)
        task = unwrap(env).task
        done = False
        ends = task.goal_poses.clone()
        pose = task.poses[-1]
        while not done:
            observation, _, done, _, info = env.step(planner.act(observation))
            pose = ends[info["goal"]] = integrate(pose, pose.new_tensor(info["joint_actions"]))[-1]
            errors[episode, info["goal"]] = info["mje"]
            collided[episode] |= info["collision"]
        assert task.home is not None
        misses = (joint_positions(ends) - joint_positions(task.goal_poses))[:, [RIGHT_HAND, LEFT_HAND]].norm(dim=-1)
        reaches += misses.numpy()[reaching_hands(make_home(task.home), task.goal_poses)].tolist()
    means = errors.mean(0)
    print(f"Reaching hand: median {np.median(reaches):.3f} m over {len(reaches)} reaches")
    print(f"Episodes with a collision: {collided.sum()} of {episodes}")
    print(f"MJE at each goal: {means.round(3)} m; the third is {means[2] / means[0]:.2f} times the first")


if __name__ == "__main__":
    tyro.cli(main)
