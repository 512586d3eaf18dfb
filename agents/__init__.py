"""Interchangeable agents for `LiftedEgo-v0`. Each works in the action mode of the env that it is given."""

from .base import Agent
from .baselines import MeanMotionAgent, PriorMeanAgent, RandomAgent, UnconditionedAgent
from .cem import CEMAgent
from .cmaes import CMAAgent
from .goal_image import GoalImageAgent
from .gradient import GradientAgent
from .icem import ICEMAgent
from .mppi import MPPIAgent
from .nearest import NearestAgent
from .paper import PaperCEMAgent
from .planner import SearchAgent
from .refine import RefineAgent
from .scripted import ScriptedAgent
from .trained import SB3Agent

__all__ = [
    "Agent",
    "CEMAgent",
    "CMAAgent",
    "GoalImageAgent",
    "GradientAgent",
    "ICEMAgent",
    "MPPIAgent",
    "MeanMotionAgent",
    "NearestAgent",
    "PaperCEMAgent",
    "PriorMeanAgent",
    "RandomAgent",
    "RefineAgent",
    "SB3Agent",
    "ScriptedAgent",
    "SearchAgent",
    "UnconditionedAgent",
]
