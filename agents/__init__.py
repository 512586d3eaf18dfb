"""Interchangeable agents for `LiftedEgo-v0`. Each works in the action mode of the env that it is given."""

from .base import Agent
from .baselines import MeanMotionAgent, PriorMeanAgent, RandomAgent, UnconditionedAgent
from .cem import CEMAgent
from .mppi import MPPIAgent
from .planner import SearchAgent

__all__ = [
    "Agent",
    "CEMAgent",
    "MPPIAgent",
    "MeanMotionAgent",
    "PriorMeanAgent",
    "RandomAgent",
    "SearchAgent",
    "UnconditionedAgent",
]
