"""A search that can be watched and stopped."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lwm_agents import CEMAgent

from ..core.prior import Prior
from ..envs.lifted_ego import LiftedEgoEnv


class SearchProgress(NamedTuple):
    """A search after one of its iterations."""

    candidates: np.ndarray  # (N, 4, 2) the waypoints that this iteration tried
    lowest_costs: tuple[float, ...]  # of each iteration so far
    iterations: int  # that the whole search takes


Watcher = Callable[[SearchProgress], bool]
"""Is told of each iteration, and returns whether the search should go on."""


class _Stopped(Exception):
    """Leaves the planners' shared loop, which has no early exit."""


class _WatchedCEM(CEMAgent):
    def __init__(self, env: LiftedEgoEnv, watch: Watcher) -> None:
        super().__init__(env, seed=0)
        self._watch = watch
        self._lowest_costs: tuple[float, ...] = ()

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        self.belief = super().update(belief, candidates, costs)
        self._lowest_costs += (float(costs[0]),)
        if not self._watch(SearchProgress(candidates.reshape(-1, 4, 2), self._lowest_costs, self.iterations)):
            raise _Stopped
        return self.belief


def search_waypoints(env: LiftedEgoEnv, watch: Watcher) -> np.ndarray:
    """CEM's waypoints (4, 2) for the env's next step, as far as it got if `watch` stopped it."""
    agent = _WatchedCEM(env, watch)
    one_step = np.array([env.policy.frames], np.float32)
    try:
        action = agent.act(env.episode_state.observation() | {"frames_left": one_step})
    except _Stopped:
        action = agent.belief.mean.clip(-1, 1).astype(np.float32)
    return action.reshape(4, 2)
