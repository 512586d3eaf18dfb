"""`lwm train`: each command writes a checkpoint folder, and resumes when run again with the same settings."""

import argparse
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import tyro

from ..core.errors import check_choice
from ..core.processes import find_place
from ..loading.official.peva import Inference
from ..loading.registry import POLICIES, WORLD_MODELS
from ..networks.diffusion import Prediction
from ..policy.config import PAPER_POLICY, PolicyConfig
from ..training.depth import DepthObjective, HeadObjective
from ..training.loop import fit
from ..training.objective import TrainingObjective
from ..training.policy import PAPER_SCHEDULE, PolicyObjective
from ..training.schedule import Preset, Schedule
from ..training.windows import Windows
from ..training.world_model import PLANNED_SKIP, PevaObjective
from ..world_models.peva.model import GUIDE_CHANNELS, Peva, PevaConfig
from ..world_models.peva.network import SIZES, NetworkConfig
from ..world_models.peva.vae import CHANNELS, OFFICIAL_VAE, REDUCTION
from ..world_models.reproject.depth import DepthConfig, DepthModel
from .console import progress_bar, results


@dataclass(frozen=True)
class Job:
    """The settings that all training commands share."""

    data: list[Path]
    """Dataset folders."""
    out: Path
    """The checkpoint folder."""
    schedule: Annotated[Schedule, tyro.conf.arg(name="")]
    _: KW_ONLY
    val: Path | None = None
    """A dataset folder to report on at every save."""
    preset: Preset = "mini"
    """Sets the defaults of all the rest: the bundled models' size, or the paper's."""
    init: str | None = None
    """A checkpoint to fine-tune, in our format or the authors'. It sets the network."""
    idle_weight: float = 0.3
    """How often windows with no goal worth planning for are drawn, against 1 for the others."""
    device: str = "auto"
    """Where to train."""

    def windows(self, horizon: int, image_size: int | None = None, crop: float = 1) -> tuple[Windows, Windows | None]:
        """The training windows of `horizon` frames, and the validation windows if there are any."""
        if not 0 <= self.idle_weight <= 1:
            raise ValueError(f"idle_weight must be from 0 to 1, got {self.idle_weight}")
        val = Windows([self.val], self.val_horizon(horizon), 0, image_size, crop) if self.val else None
        return Windows(self.data, horizon, self.idle_weight, image_size, crop), val

    def val_horizon(self, horizon: int) -> int:
        """The frames ahead to report on, for a model that trains on `horizon`."""
        return horizon

    def initial(self, kind: Any, wanted: type, *sizes: str) -> Any:
        """The model in `init`, if there is one. `sizes` are the settings that it leaves without a meaning."""
        if self.init is None:
            return None
        defaults = next(jobs[self.preset] for jobs in _PRESETS.values() if type(jobs["mini"]) is type(self))
        if changed := [name for name in sizes if getattr(self, name) != getattr(defaults, name)]:
            raise ValueError(f"--init sets the network, so {changed[0]} cannot be set as well; leave one of them out")
        if not isinstance(model := kind.read(self.init), wanted):
            raise ValueError(f"{self.init} is a {model.kind}, and this command trains a {wanted.kind}")  # type: ignore[attr-defined]
        return model

    def objective(self) -> TrainingObjective[Any]:
        """What the job's model learns from."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class PolicyJob(Job):
    """Train a policy."""

    model: PolicyConfig = PolicyConfig()  # noqa: RUF009 (frozen)
    vary: bool = True
    """Bend the motion a little, for waypoints that are given as coordinates."""
    cache: bool = True
    """Keep a frozen encoder's features in each dataset's folder."""

    def objective(self) -> PolicyObjective:
        start = self.initial(POLICIES, POLICIES.classes[0], "model")
        config = start.config if start else self.model
        windows = self.windows(config.horizon, config.image_size, config.camera.crop)
        return PolicyObjective(start or config, *windows, self.vary, self.cache)


@dataclass(frozen=True, kw_only=True)
class DepthJob(Job):
    """Train the depth network of a `reproject` world model."""

    widths: tuple[int, ...] = DepthConfig().widths
    """Channels at each level of the U-Net, or two for a head on an encoder."""
    encoder: str | None = None
    """A timm vision transformer to train a head on, which then takes any camera. Its features are cached."""

    def objective(self) -> DepthObjective:
        start = self.initial(WORLD_MODELS, DepthModel, "widths", "encoder")
        config = start.config if start else DepthConfig(widths=self.widths, encoder=self.encoder)
        if config.encoder:
            return HeadObjective(start or config, *self.windows(1))
        return DepthObjective(start or config, *self.windows(PLANNED_SKIP))


@dataclass(frozen=True, kw_only=True)
class WorldModelJob(Job):
    """Train a PEVA world model."""

    guide: str | None = None
    """A checkpoint from `lwm train depth`. The model then corrects its reprojected frames."""
    rooms: bool = False
    """With a guide, also learn to guess the room where nothing has been seen. The data need depth."""
    vae: str | None = None
    """A VAE's hub id or folder. The model then works on its latents, with the paper's conditioning and sampling."""
    size: str | None = None
    """S/2, B/2, L/2, XL/2 or XXL/2, in place of the next four."""
    depth: int = 4
    """Transformer blocks."""
    width: int = 128
    """Features per token."""
    heads: int = 4
    """Attention heads."""
    patch_size: int = 8
    """Pixels or latents across a token."""
    image_size: int | None = None
    """Pixels across a frame. By default, the data's."""
    crop: float = 1.0
    """The middle share of the rows that is kept, and stretched square."""
    context_size: int = 1
    """Past frames that the transformer attends to."""
    max_skip: int = 8
    """Targets are 1 to this many frames ahead."""
    prediction: Prediction = "sample"
    """The clean frame, or the noise with a learned variance as in the paper."""
    perceptual: bool = False
    """Score how predicted pixels look, which sharpens a model that has learned the geometry. Downloads ResNet-18."""
    cache: bool = True
    """Keep the VAE's latents in each dataset's folder."""

    def val_horizon(self, horizon: int) -> int:
        return min(horizon, PLANNED_SKIP)

    def objective(self) -> PevaObjective:
        sizes = {field.name for field in fields(self)} - {field.name for field in fields(Job)} - {"perceptual", "cache"}
        if start := self.initial(WORLD_MODELS, Peva, *sorted(sizes)):
            windows = self.windows(start.config.max_skip, start.image_size, start.camera.crop)
            return PevaObjective(start, None, *windows, self.perceptual, self.cache)
        train, val = self.windows(self.max_skip, self.image_size, self.crop)
        guide = WORLD_MODELS.read(self.guide) if self.guide else None
        view = train.camera, train.image_size
        if guide and not (isinstance(guide, DepthModel) and (guide.config.camera, guide.config.image_size) == view):
            raise ValueError(f"{self.guide} is no depth model for this camera and image size; train one on these data")
        return PevaObjective(self._config(train, guide), guide, train, val, self.perceptual, self.cache)

    def _config(self, train: Windows, guide: DepthModel | None) -> PevaConfig:
        shape = (self.depth, self.width, self.heads, self.patch_size)
        if self.size:
            check_choice("size", self.size, SIZES)
            shape = (SIZES[self.size].depth, SIZES[self.size].width, SIZES[self.size].heads, 2)
        if self.vae and train.image_size % REDUCTION:
            raise ValueError(f"a VAE needs an image size that is a multiple of {REDUCTION}; pass --image-size")
        made, side = (CHANNELS, train.image_size // REDUCTION) if self.vae else (3, train.image_size)
        channels = (
            made + GUIDE_CHANNELS * bool(guide),
            made if self.prediction == "sample" else 2 * made,
        )
        network = NetworkConfig(*shape[:3], side, shape[3], self.context_size, *channels)
        settings: dict[str, Any] = {"camera": train.camera, "guide": guide.config if guide else None}
        settings |= {"prediction": self.prediction, "max_skip": self.max_skip, "rooms": self.rooms}
        if self.vae:
            return replace(Inference(vae=self.vae).configure(network), **settings)
        if self.prediction == "epsilon":  # one step would give only noise
            settings |= {"fast_steps": 8, "standard_steps": 8}
        return PevaConfig(replace(network, conditioning="mlp", feature_width=64), **settings)


_ASKED: Any = tyro.MISSING
_PAPER: dict[str, Any] = {"preset": "paper", "idle_weight": 1.0}
_PAPER_PEVA = Schedule(200_000, 512, 8e-5, 0, "adamw", 0.95, 10, 1000, "none", save_every=2000, micro_batch_size=8)
_PRESETS: dict[str, dict[str, Job]] = {
    "policy": {
        "mini": PolicyJob(_ASKED, _ASKED, Schedule(4000, 256)),
        "paper": PolicyJob(_ASKED, _ASKED, PAPER_SCHEDULE, model=PAPER_POLICY, vary=False, **_PAPER),
    },
    "depth": {
        "mini": DepthJob(_ASKED, _ASKED, Schedule(7000, 64)),
        "paper": DepthJob(
            _ASKED, _ASKED, Schedule(100_000, 256, save_every=2000), widths=(32, 64, 128, 256, 384), **_PAPER
        ),
    },
    "world-model": {
        "mini": WorldModelJob(_ASKED, _ASKED, Schedule(5000, 30)),
        "paper": WorldModelJob(
            _ASKED, _ASKED, _PAPER_PEVA, vae=OFFICIAL_VAE, size="XXL/2", image_size=224, crop=0.75, context_size=15,
            max_skip=64, prediction="epsilon", **_PAPER,
        ),
    },
}  # fmt: skip


def train(args: list[str]) -> None:
    """Reads the preset first, because it sets the other options' defaults."""
    parser = argparse.ArgumentParser("lwm train", allow_abbrev=False)
    parser.add_argument("model", choices=list(_PRESETS))
    name = parser.parse_args(args[:1]).model
    parser = argparse.ArgumentParser(f"lwm train {name}", add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", choices=["mini", "paper"], default="mini")
    default = _PRESETS[name][parser.parse_known_args(args[1:])[0].preset]
    job = tyro.cli(type(default), default=default, args=args[1:], prog=parser.prog)
    place = find_place(job.device)
    objective = job.objective()
    takes_any_camera = isinstance(objective, HeadObjective) or (
        isinstance(objective, PevaObjective) and objective.config.guide
    )
    if job.init and not takes_any_camera and (camera := objective.build().config.camera) != objective.train.camera:
        raise ValueError(
            f"{job.init} has another camera than the data ({camera}); fine-tune it on recordings of its own kind"
        )
    with progress_bar(shown=place.rank == 0) as progress:
        bar = progress.add_task("Training", total=job.schedule.steps)

        def report(step: int, figures: dict[str, float]) -> None:
            progress.update(bar, completed=step)
            if figures:
                results.print(f"step {step}", *(f"{k} {v:.4g}" for k, v in figures.items()), sep=", ", soft_wrap=True)

        fit(objective, job.schedule, job.out.expanduser(), place, report, {"idle_weight": job.idle_weight})
