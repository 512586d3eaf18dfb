"""Models on the Hugging Face hub, named `owner/model` or `owner/model@revision`."""

import re
from pathlib import Path

import huggingface_hub

from .checkpoints import FILES

REVISIONS = {
    "stabilityai/sd-vae-ft-ema": "f04b2c4b98319346dad8c65879f680b1997b204a",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}
"""The commits of the models that we download, so that a new upload changes no result."""


def is_hub_id(name: str) -> bool:
    """Whether `name` has the form of one. A revision is a commit, a tag or a branch."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?", name))


def split_revision(hub_id: str) -> tuple[str, str | None]:
    """The repository and its revision: the one after `@`, or else ours, or else None for the latest."""
    repository, _, revision = hub_id.partition("@")
    return repository, revision or REVISIONS.get(repository)


def download_checkpoint(hub_id: str) -> Path:
    """The checkpoint's folder in the hub's cache."""
    repository, revision = split_revision(hub_id)
    pin: dict = {"revision": revision} if revision else {}
    try:
        folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns=list(FILES), **pin))
    except (OSError, ValueError, huggingface_hub.errors.HfHubHTTPError) as error:
        raise FileNotFoundError(
            f"there is no checkpoint at the path {hub_id}, and the Hugging Face hub gave none ({error}). Check the "
            "name and any revision. If the model is private or gated, ask for access and run `hf auth login`"
        ) from error
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise FileNotFoundError(
            f"the hub repository {hub_id} has no {' or '.join(missing)}, so it is not an lwm-gym checkpoint; name one "
            "with the files that `lwm train` writes, or download an official checkpoint and pass its path"
        )
    return folder
