import json
import shutil

import pytest
import torch
from conftest import make, same
from safetensors.torch import load_file, save_file

from lwm_gym.loading.registry import BUNDLED


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUNDLED / "peva-mini", tmp_path / "model")


def test_a_saved_model_steps_as_the_original(tmp_path):
    env = make()
    env.unwrapped.dynamics.world_model.weights.save(tmp_path / "model")
    env.unwrapped.policy.weights.save(tmp_path / "policy")
    twin = make(world_model=tmp_path / "model", policy=str(tmp_path / "policy"))
    assert same(env.reset(seed=0), twin.reset(seed=0))
    assert same(env.step([0.1] * 8), twin.step([0.1] * 8))


def test_bundled_weights_are_frozen_and_small():
    assert not any(p.requires_grad for p in make().unwrapped.dynamics.world_model.weights.parameters())
    assert sum(path.stat().st_size for path in BUNDLED.glob("*/*")) < 25e6


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def edit_weights(folder, change):
    weights = {key: value.clone() for key, value in load_file(folder / "weights.safetensors").items()}
    change(weights)
    save_file(weights, folder / "weights.safetensors")


DAMAGE = {
    "weights.safetensors is missing": lambda f: (f / "weights.safetensors").unlink(),
    "is corrupt": lambda f: (f / "weights.safetensors").write_bytes((f / "weights.safetensors").read_bytes()[:-99]),
    "cannot read .*config.json": lambda f: (f / "config.json").write_text("{"),
    "does not match .* should be": lambda f: edit_config(f, lambda c: c["network"].update(width=64)),
    "network.pos_embed is absent": lambda f: edit_weights(f, lambda w: w.pop("network.pos_embed")),
    "NaN .* in network.pos_embed": lambda f: edit_weights(f, lambda w: w["network.pos_embed"].fill_(torch.nan)),
    "network.depth": lambda f: edit_config(f, lambda c: c["network"].update(depth="deep")),
    "format version 99.*upgrade": lambda f: edit_config(f, lambda c: c.update(format_version=99)),
    "fast_step: no such setting. Did you mean 'fast_steps'": lambda f: edit_config(f, lambda c: c.update(fast_step=2)),
    "depth must be a whole number from 1 to 256": lambda f: edit_config(f, lambda c: c["network"].update(depth=10**9)),
    r"should be \(180224,\)": lambda f: edit_config(f, lambda c: c["network"].update(width=16384, depth=256)),
    "describes a lwm-gym policy": lambda f: shutil.copy(BUNDLED / "policy-mini/config.json", f),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_checkpoint_is_an_error_even_after_a_good_load(copy, message):
    make(world_model=copy)
    DAMAGE[message](copy)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        make(world_model=copy)
