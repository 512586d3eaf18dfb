"""The diffusion process that PEVA and the policy share. Ancestral sampling is diffusers', which is slow to import."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor

from ..core.noise import Noise, normal, on_device, uniform

Prediction = Literal["epsilon", "sample"]
"""What a network outputs: the noise, as in the paper, or the clean sample, which suits few steps."""
Denoiser = Callable[[Tensor, Tensor], Tensor]
"""Noisy samples (N, ...) and their diffusion steps (N,) -> the network's output."""


@dataclass(frozen=True)
class Diffusion:
    """A noise schedule, with its sampler and its training loss."""

    steps: int
    betas: str
    prediction: Prediction
    clip: bool
    learned_variance: bool

    @cache  # noqa: B019 (there are few distinct processes, and the scheduler keeps no state between steps)
    def _scheduler(self, steps: int) -> Any:
        from diffusers import DDPMScheduler

        settings = {"beta_schedule": self.betas, "prediction_type": self.prediction, "clip_sample": self.clip}
        variance = "learned_range" if self.learned_variance else "fixed_small"
        scheduler = DDPMScheduler(self.steps, **settings, variance_type=variance)
        # The reference adds up the stride, which rounds some step counts differently from a linspace.
        strides = torch.full((steps - 1,), (self.steps - 1) / (steps - 1), dtype=torch.float64)
        scheduler.set_timesteps(timesteps=[*strides.cumsum(0).round().long().flip(0).tolist(), 0])
        return scheduler

    @cache  # noqa: B019
    def signal(self, device: torch.device) -> Tensor:
        """(steps,): ᾱ at each step."""
        if self.betas == "linear":
            betas = torch.linspace(1e-4, 0.02, self.steps)
        else:
            times = torch.linspace(0, 1, self.steps + 1, dtype=torch.float64)
            curve = ((times + 0.008) / 1.008 * torch.pi / 2).cos().square()
            betas = (1 - curve[1:] / curve[:-1]).clamp_max(0.999).float()
        return (1 - betas).cumprod(0).to(device)

    def _signal_at(self, t: Tensor, like: Tensor) -> Tensor:
        return self.signal(like.device)[t].view(*t.shape, *[1] * (like.ndim - t.ndim))

    def add_noise(self, clean: Tensor, noise: Tensor, t: Tensor) -> Tensor:
        """`clean` (N, ...), mixed with `noise` as at the steps `t` (N,)."""
        signal = self._signal_at(t, clean)
        return signal.sqrt() * clean + (1 - signal).sqrt() * noise

    def _evaluate(self, denoiser: Denoiser, noisy: Tensor, t: Tensor) -> Tensor:
        # A network that predicts the clean sample has no use for an input that is all noise, so that is faded out.
        return denoiser(noisy * self._signal_at(t, noisy).sqrt() if self.prediction == "sample" else noisy, t).float()

    def training_step(self, denoiser: Denoiser, clean: Tensor, rng: Noise) -> tuple[Tensor, Tensor]:
        """Noise `clean` (N, C, ...), and denoise it. Returns the loss, and the clean sample implied."""
        # Few-step sampling spends its steps at high noise, so clean-sample networks train mostly there.
        share = uniform(rng).to(clean.device) ** (1 / 3 if self.prediction == "sample" else 1)
        t = (share * self.steps).long().clamp_max(self.steps - 1)
        noise = normal(rng, *clean.shape[1:], device=clean.device)
        noisy = self.add_noise(clean, noise, t)
        output = self._evaluate(denoiser, noisy, t)
        squared, bound = self.losses(output, clean, noise, t)
        return (squared + bound).mean(), self._clean(output[:, : clean.shape[1]], noisy, t)

    def _clean(self, predicted: Tensor, noisy: Tensor, t: Tensor) -> Tensor:
        signal = self._signal_at(t, noisy)
        return predicted if self.prediction == "sample" else (noisy - (1 - signal).sqrt() * predicted) / signal.sqrt()

    def losses(self, output: Tensor, clean: Tensor, noise: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        """(N,) each: the squared error, and the variational term that trains a learned variance (else zero)."""
        predicted = output[:, : clean.shape[1]]
        blend = (output[:, clean.shape[1] :] + 1) / 2
        squared = (predicted - (clean if self.prediction == "sample" else noise)).square().flatten(1).mean(1)
        if not self.learned_variance:
            return squared, torch.zeros_like(squared)
        signal = self.signal(clean.device).double()
        before = torch.cat([signal.new_ones(1), signal[:-1]])
        beta = 1 - signal / before
        posterior = beta * (1 - before) / (1 - signal)
        posterior[0] = posterior[1]  # it is zero at the last step, which has no logarithm
        tables = (beta.log(), posterior.log(), before.sqrt() * beta / (1 - signal))
        log_beta, log_posterior, weight = (table[t].float().view(-1, *[1] * (clean.ndim - 1)) for table in tables)
        log_variance = blend * log_beta + (1 - blend) * log_posterior
        miss = weight * (clean - self._clean(predicted.detach(), self.add_noise(clean, noise, t), t))
        gap = log_variance - log_posterior
        divergence = (gap - 1 + (-gap).exp() + miss.square() * (-log_variance).exp()) / 2
        # The last step scores the likelihood of an 8-bit bin, with the usual tanh form of the normal CDF.
        edges = torch.stack([miss - 1 / 255, miss + 1 / 255]) * (-log_variance / 2).exp()
        low, high = (1 + torch.tanh((2 / torch.pi) ** 0.5 * (edges + 0.044715 * edges**3))) / 2
        surprise = -(high.where(clean <= 0.999, 1) - low.where(clean >= -0.999, 0)).clamp_min(1e-12).log()
        nats = torch.where(t == 0, surprise.flatten(1).mean(1), divergence.flatten(1).mean(1))
        return squared, nats / torch.tensor(2.0).log()

    def sample(self, denoiser: Denoiser, x: Tensor, steps: int, noise: Noise | None = None) -> Tensor:
        """Denoise `x` (N, C, ...): ancestrally, as the reference does, if given `noise`; otherwise with DDIM."""
        if noise is None:
            return self._ddim(denoiser, x, steps)
        noise = on_device(noise, x.device)
        scheduler = self._scheduler(steps)
        for t in scheduler.timesteps.tolist():
            output = self._evaluate(denoiser, x, torch.full((len(x),), t, device=x.device))
            x = scheduler.step(output, t, x, generator=noise).prev_sample
        return x

    def _ddim(self, denoiser: Denoiser, x: Tensor, steps: int) -> Tensor:
        """From the last step down, in even strides."""
        for number in range(steps):
            first = round(self.steps - number * self.steps / steps) - 1
            t = torch.full((len(x),), first, device=x.device)
            clean = self._clean(self._evaluate(denoiser, x, t)[:, : x.shape[1]], x, t)
            kept = clean.clamp(-1, 1) if self.clip else clean
            if (stride := self.steps // steps) > first:
                return kept
            signal = self._signal_at(t, x)
            x = self.add_noise(kept, (x - signal.sqrt() * clean) / (1 - signal).sqrt(), t - stride)
        return x
