"""Reads Acclaim's ASF skeletons, as CMU publishes them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from .animation import MAX_JOINTS, check_values
from .kinds import bad_line

_MAX_BYTES = 2**21
_DOFS = {"tx", "ty", "tz", "rx", "ry", "rz", "l"}


@dataclass
class Bone:
    """A bone starts where its parent ends. At rest, its frame is the world's."""

    name: str = ""
    direction: np.ndarray = field(default_factory=lambda: np.zeros(3))
    length: float = 0.0
    axis: np.ndarray = field(default_factory=lambda: np.zeros(3))  # angles about x, y and z, of the frame it turns in
    order: str = "xyz"  # of `axis`, first applied first
    dofs: list[str] = field(default_factory=list)  # its values in a frame, in the order they are applied
    children: list[str] = field(default_factory=list)

    def axes(self, degrees: bool) -> np.ndarray:
        """(3, 3) from the frame that its values are given in to its own."""
        angles = [self.axis["xyz".index(name)] for name in self.order]
        return Rotation.from_euler(self.order, angles, degrees=degrees).as_matrix()


@dataclass
class Skeleton:
    """Bones by their names in lower case. The one named root has no length."""

    bones: dict[str, Bone]
    degrees: bool = True


def read_asf(path: Path) -> Skeleton:
    """Raises ValueError for a file that is not a skeleton."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
    bone = Bone("root")
    skeleton = Skeleton({"root": bone})
    section = ""
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        key, *words = line.partition("#")[0].lower().replace(",", " ").split() or [""]
        try:
            if key.startswith(":"):
                section = key[1:]
            elif key and not section:
                raise ValueError
            elif section == "units" and key == "angle":
                skeleton.degrees = words[0].startswith("deg")
            elif section == "root":
                _set_root(skeleton.bones["root"], key, words)
            elif section == "bonedata" and key == "begin":
                bone = Bone()
            elif section == "bonedata" and key == "end":
                skeleton.bones[bone.name] = bone
            elif section == "bonedata":
                _set_bone(bone, key, words)
            elif section == "hierarchy" and key not in ("", "begin", "end"):
                skeleton.bones[key].children += [skeleton.bones[name].name for name in words]
        except (ValueError, LookupError):
            raise bad_line(number, line, "ASF") from None
    children = [name for bone in skeleton.bones.values() for name in bone.children]
    if not children or sorted(children) != sorted(set(skeleton.bones) - {"root"}) or len(children) > MAX_JOINTS:
        raise ValueError(f"its hierarchy does not give each of 1 to {MAX_JOINTS} bones one parent; download it again")
    return skeleton


def _set_root(root: Bone, key: str, words: list[str]) -> None:
    if key == "order":
        root.dofs = _dofs(words)
    elif key == "axis":
        root.order = _order(words[0])
    elif key == "orientation":
        root.axis = _vector(words)


def _set_bone(bone: Bone, key: str, words: list[str]) -> None:
    if key == "name":
        bone.name = words[0]
    elif key == "direction":
        bone.direction = _vector(words)
    elif key == "length":
        bone.length = float(words[0])
    elif key == "axis":
        bone.axis = _vector(words[:3])
        bone.order = _order(words[3])
    elif key == "dof":
        bone.dofs = _dofs(words)


def _vector(words: list[str]) -> np.ndarray:
    vector = np.array(words, float).reshape(3)
    check_values(vector)
    return vector


def _order(word: str) -> str:
    if sorted(word) != ["x", "y", "z"]:
        raise ValueError
    return word


def _dofs(words: list[str]) -> list[str]:
    if set(words) - _DOFS or len(set(words)) < len(words):
        raise ValueError
    return words
