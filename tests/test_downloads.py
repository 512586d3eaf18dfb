"""Revisions and caches of downloaded models. Stand-ins take the place of the network."""

import re
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from diffusers import AutoencoderKL

from lwm_gym.loading.registry import BUNDLED, WORLD_MODELS
from lwm_gym.networks.pretrained import load_pretrained
from lwm_gym.objectives.dino import DinoCost
from lwm_gym.objectives.dreamsim import DreamSimCost
from lwm_gym.training.perceptual import PerceptualLoss
from lwm_gym.world_models.peva.vae import OFFICIAL_VAE, Vae

CPU = torch.device("cpu")
COMMIT = "[0-9a-f]{40}"


@pytest.mark.parametrize("revision", [None, "v1.0", "refs/pr/3", "0123abcd" * 5])
def test_a_checkpoints_revision_reaches_the_hub(revision, monkeypatch):
    def download(repository, allow_patterns, revision=None):
        asked.append((repository, revision))
        return BUNDLED / "reproject"

    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert WORLD_MODELS.locate(f"lab/model@{revision}" if revision else "lab/model") == BUNDLED / "reproject"
    assert asked == [("lab/model", revision)]


def test_a_repository_without_our_files_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path / "snapshot")
    with pytest.raises(FileNotFoundError, match=r"lab/other has no config\.json or weights\.safetensors"):
        WORLD_MODELS.read("lab/other")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/config.json").write_text("{}")
    with pytest.raises(FileNotFoundError, match=r"lab/other has no weights\.safetensors"):
        WORLD_MODELS.read("lab/other")


@pytest.mark.parametrize(
    ("load", "wanted"),
    [
        (DinoCost, f"timm/vit_small_patch14_dinov2.lvd142m@{COMMIT}"),
        (PerceptualLoss, f"timm/resnet18.a1_in1k@{COMMIT}"),
        (lambda: load_pretrained("resnet18"), f"timm/resnet18.a1_in1k@{COMMIT}"),
        (lambda: load_pretrained("resnet18.a1_in1k@mine"), "timm/resnet18.a1_in1k@mine"),
    ],
)
def test_timm_downloads_a_pinned_revision(load, wanted, monkeypatch):
    def download(repo_id, *_, revision, **__):
        asked.add(f"{repo_id}@{revision}")
        raise OSError("offline")

    asked = set()
    monkeypatch.setattr("timm.models._hub.hf_hub_download", download)
    with pytest.raises(OSError, match="cannot fetch"):
        load()
    assert len(asked) == 1 and re.fullmatch(wanted, asked.pop())


@pytest.mark.parametrize(("name", "wanted"), [(OFFICIAL_VAE, f"{OFFICIAL_VAE} {COMMIT}"), ("lab/vae@v2", "lab/vae v2")])
def test_the_vae_downloads_a_pinned_revision(name, wanted, vae, monkeypatch):
    def download(repository, revision, **options):
        assert re.fullmatch(wanted, f"{repository} {revision}")
        return from_folder(vae, **options)

    from_folder = AutoencoderKL.from_pretrained
    monkeypatch.setattr(AutoencoderKL, "from_pretrained", download)
    assert Vae(name, CPU).encode(torch.zeros(1, 3, 8, 8)).shape == (1, 8, 1, 1)


@pytest.fixture
def dreamsim_downloads(tmp_path, monkeypatch):
    """A stand-in that keeps its cache as dreamsim 0.2.1 does: it unpacks in place, unless the weights' file exists."""

    def dreamsim(pretrained, device, cache_dir):
        weights = Path(cache_dir, "weights")
        if not weights.exists():
            downloads.append(cache_dir)
            with zipfile.ZipFile(Path(cache_dir, "pretrained.zip"), "w") as archive:
                archive.writestr("weights", "whole")
            weights.write_text("wh")
            time.sleep(0.2)
            weights.write_text("whole")
        return weights.read_text(), None

    downloads = []
    monkeypatch.setattr(torch.hub, "_hub_dir", str(tmp_path))
    monkeypatch.setitem(sys.modules, "dreamsim", SimpleNamespace(dreamsim=dreamsim))
    return downloads


def test_dreamsim_is_unpacked_once_while_others_wait(dreamsim_downloads):
    with ThreadPoolExecutor(3) as pool:
        assert [cost.model for cost in pool.map(DreamSimCost, [CPU] * 3)] == ["whole"] * 3
    assert len(dreamsim_downloads) == 1


def test_dreamsim_recovers_from_being_stopped_while_it_unpacks(dreamsim_downloads, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(time, "sleep", sys.exit)
        DreamSimCost(CPU)
    assert DreamSimCost(CPU).model == "whole" and len(dreamsim_downloads) == 1
