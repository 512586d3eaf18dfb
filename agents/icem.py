"""Improved CEM (iCEM): noise that is smooth in time, elites that carry over, and momentum."""

from dataclasses import dataclass

import numpy as np

from lwm_gym.core.prior import Prior

from .cem import CEMAgent

_COLOUR = 2.0
_MOMENTUM = 0.1
_KEPT_ELITES = 0.3


@dataclass(frozen=True)
class ColouredPrior(Prior):
    """A Gaussian whose power along the plan falls as frequency ** -_COLOUR."""

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.examples is not None:
            return super().sample(rng, count)
        steps = len(self.mean)
        gain = np.maximum(np.abs(np.fft.fftfreq(steps)), 1 / steps) ** (-_COLOUR / 2)
        spectrum = np.fft.fft(rng.normal(size=(count, *self.mean.shape[1:], steps)))
        noise = np.fft.ifft(spectrum * gain / np.sqrt(np.square(gain).mean())).real
        return self.mean + self.std * np.moveaxis(noise, -1, 1)


class ICEMAgent(CEMAgent):
    """The batch keeps its size, where the original shrinks it, so that the budget equals the other planners'."""

    def begin(self, prior: Prior) -> Prior:
        return ColouredPrior(prior.mean, prior.std, prior.examples)

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        elites = candidates[: self.elite_count]
        mean = _MOMENTUM * belief.mean + (1 - _MOMENTUM) * elites.mean(0)
        std = _MOMENTUM * belief.std + (1 - _MOMENTUM) * elites.std(0)
        return ColouredPrior(mean, std, seeds=elites[: round(_KEPT_ELITES * len(elites))])
