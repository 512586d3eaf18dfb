"""Agents as the command line names them: NAME[@MODE][,SETTING=VALUE...]."""

import ast
import hashlib
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from ..core.errors import check_choice, unknown
from ..envs.actions import ACTION_MODES
from ..loading.plugins import find_plugin, is_plugin, plugin_file
from .episodes import Actor


class AgentSpec(NamedTuple):
    """An agent's name, action mode and settings."""

    name: str
    action_mode: str
    settings: dict[str, Any]

    @classmethod
    def parse(cls, text: str, action_mode: str) -> "AgentSpec":
        """From `text` such as "cem@joint,samples=16". `action_mode` is for one that names none."""
        head, *pairs = text.split(",")
        name, _, mode = head.rpartition("@") if "@" in head.rpartition(":")[2] else (head, "", "")
        check_choice("action mode", mode or action_mode, ACTION_MODES)
        settings = {}
        for key, equals, value in (pair.partition("=") for pair in pairs):
            if not equals:
                raise ValueError(f"cannot read {key!r} in {text!r}; write settings as in 'cem@joint,samples=16'")
            settings[key] = value
            # What is not a Python literal stays a string.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                settings[key] = ast.literal_eval(value)
        return cls(name, mode or action_mode, settings)

    @property
    def label(self) -> str:
        """Its name and settings, as tables show it."""
        return ",".join([self.name, *(f"{key}={value}" for key, value in sorted(self.settings.items()))])

    def fingerprint(self) -> str:
        """Changes with the file that defines the agent, and with any file or checkpoint that a setting names."""
        named = [plugin_file(self.name) or inspect.getfile(_find(self.name))]
        named += [plugin_file(value) or value for value in self.settings.values() if isinstance(value, str)]
        paths = (Path(name, part).expanduser() for name in named for part in ("", "config.json", "weights.safetensors"))
        digest = hashlib.sha256()
        for path in filter(Path.is_file, paths):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()[:8]

    def build(self, env: gym.Env[Any, Any]) -> Actor:
        """The agent, for `env`."""
        factory = _find(self.name)
        known = {key for cls in getattr(factory, "__mro__", [factory])[:-1] or [factory] for key in _keywords(cls)}
        for key in self.settings.keys() - known:
            raise unknown(f"setting of {self.name}", key, sorted(known) or ["(it has none)"])
        return factory(env, **self.settings)


def parse_agents(texts: Sequence[str], action_mode: str) -> list[AgentSpec]:
    """`action_mode` is for those that name none. An agent that is named twice comes once."""
    specs = (AgentSpec.parse(text, action_mode) for text in texts)
    return list({(spec.label, spec.action_mode): spec for spec in specs}.values())


def _keywords(function: Callable[..., Any]) -> list[str]:
    """The settings that follow the env. The seed is the evaluation's to choose."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    return [p.name for p in parameters if p.name != "seed" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def _find(name: str) -> Callable[..., Actor]:
    installed = entry_points(group="lwm_gym.agents")
    if name in installed.names:
        return installed[name].load()
    if not is_plugin(name):
        raise unknown("agent", name, sorted(installed.names), "'file.py:Class', or 'module:Class'")
    return find_plugin(name, "agent")
