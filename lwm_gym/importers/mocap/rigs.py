"""Finds the joints that retargeting needs in a hierarchy, from a few names and the tree's shape."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ...core.errors import check_choice, unknown

_HELPER = re.compile(r"twist|roll|share|(?<![a-z])ik(?![a-z])|\.\d{3}$", re.IGNORECASE)
_SIDES = ("right", "left")
_LIMBS = {("shoulder", "elbow", "hand"): "hand|wrist", ("hip", "knee", "foot"): "foot|ankle"}
ROLES = ("head", *(f"{side}_{part}" for side in _SIDES for limb in _LIMBS for part in limb))


@dataclass(frozen=True)
class Rig:
    """Joint indices. Pairs are (right, left)."""

    spine: list[int]  # from above the root to where the arms branch off
    head: int
    arms: list[list[int]]  # shoulder joint, elbow, wrist
    legs: list[list[int]]  # hip, knee, ankle
    body: list[int]  # all the named joints, but for extra roots and what else hangs from those


def _is_named(name: str, kinds: str, side: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    sides = f"{side}|{side[:1]}"
    if not side:
        return any(re.fullmatch(kinds, word) for word in words)
    apart = all(any(re.fullmatch(pattern, word) for word in words) for pattern in (kinds, sides))
    return apart or any(re.fullmatch(f"({sides})({kinds})|({kinds})({sides})", word) for word in words)


def find_rig(names: list[str], parents: list[int], given: Mapping[str, str]) -> Rig:
    """`parents[j]` is -1 for a root, and otherwise comes before j. `given` maps some of ROLES to names."""
    for role, name in given.items():
        check_choice("joint role", role, ROLES)
        if not name or name not in names:
            raise unknown("joint", name, [name for name in names if name][:100])
    lines: list[list[int]] = []  # each joint's ancestry, itself last
    for joint, parent in enumerate(parents):
        lines.append([*(lines[parent] if parent >= 0 else []), joint])

    def named(role: str, kinds: str, side: str = "") -> int:
        if role in given:
            return names.index(given[role])
        for joint, name in enumerate(names):
            if _is_named(name, kinds, side) and not _HELPER.search(name):
                return joint
        raise ValueError(
            f"no joint is named like a {role.replace('_', ' ')}; pass --joints {role} NAME "
            f"(the joints are {', '.join(name[:40] for name in names[:80] if name)})"
        )

    def limb(parts: tuple[str, str, str], side: str) -> list[int]:
        end = named(f"{side}_{parts[2]}", _LIMBS[parts], side)
        chain = [*(joint for joint in lines[end][:-1] if not _HELPER.search(names[joint])), end]
        if len(chain) < 4:
            raise ValueError(f"'{names[end]}' has no two limb joints above it; export the whole skeleton")
        roles = (f"{side}_{part}" for part in parts)
        return [
            names.index(given[role]) if role in given else joint for role, joint in zip(roles, chain[-3:], strict=True)
        ]

    arms, legs = ([limb(parts, side) for side in _SIDES] for parts in _LIMBS)
    head, ends = named("head", "head"), [chain[-1] for chain in (*arms, *legs)]
    shared = set.intersection(*(set(lines[joint]) for joint in (head, *ends)))
    if not shared or len(set(ends)) < 4:
        raise ValueError("its head, hands and feet are not those of one body; name them with --joints")
    spine = sorted(set(lines[arms[0][0]]) & set(lines[arms[1][0]]) - set(lines[legs[0][0]]))
    return Rig(
        spine, head, arms, legs, [joint for joint, line in enumerate(lines) if max(shared) in line and names[joint]]
    )
