"""Finds the joints that retargeting needs in a BVH hierarchy, from a few names and the tree's shape."""

import re
from dataclasses import dataclass

_HELPER = re.compile("twist|roll|share", re.IGNORECASE)
_SIDES = {"right": {"r", "right"}, "left": {"l", "left"}}


@dataclass(frozen=True)
class Rig:
    """Joint indices. Pairs are (right, left)."""

    spine: list[int]  # from above the root to where the arms branch off
    head: int
    arms: list[list[int]]  # shoulder joint, elbow, wrist
    legs: list[list[int]]  # hip, knee, ankle


def find_rig(names: list[str], parents: list[int]) -> Rig:
    """`parents[j]` is -1 for the root, and otherwise comes before j."""
    words = [{word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)} for name in names]

    def named(kinds: set[str], side: str = "") -> int:
        for joint, parts in enumerate(words):
            if parts & kinds and (not side or parts & _SIDES[side]):
                return joint
        wanted = f"{side} {' or '.join(sorted(kinds))}".strip()
        raise ValueError(f"no joint is named like '{wanted}'; rename it (the joints are {', '.join(names[:60])})")

    def ancestry(joint: int) -> list[int]:
        chain = [joint]
        while parents[chain[-1]] >= 0:
            chain.append(parents[chain[-1]])
        return chain[::-1]

    def limb(end: int) -> list[int]:
        chain = [joint for joint in ancestry(end) if not _HELPER.search(names[joint])]
        if len(chain) < 4:
            raise ValueError(f"'{names[end]}' has no two limb joints above it; export the whole skeleton")
        return chain[-3:]

    arms = [limb(named({"hand", "wrist"}, side)) for side in _SIDES]
    legs = [limb(named({"foot", "ankle"}, side)) for side in _SIDES]
    trunk = set(ancestry(arms[0][0])) & set(ancestry(arms[1][0]))
    return Rig(sorted(trunk - set(ancestry(legs[0][0]))), named({"head"}), arms, legs)
