"""Finds the joints that retargeting needs in a hierarchy, from a few names and the tree's shape."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...core.errors import check_choice, unknown
from .names import find_helpers, is_named, split_names

_SIDES = ("right", "left")
_LIMBS = {("shoulder", "elbow", "hand"): "hand|wrist", ("hip", "knee", "foot"): "foot|ankle"}
ROLES = ("head", *(f"{side}_{part}" for side in _SIDES for limb in _LIMBS for part in limb))


@dataclass(frozen=True)
class Rig:
    """Joint indices. Pairs are (right, left)."""

    pelvis: int  # where the legs branch off
    spine: list[int]  # from above the root to where the arms branch off
    head: int
    arms: list[list[int]]  # shoulder joint, elbow, wrist
    legs: list[list[int]]  # hip, knee, ankle
    body: list[int]  # all the named joints, but for extra roots and what else hangs from those
    necks: list[int]  # from the joint that the arms branch off, to the head
    crown: int  # the head itself, where nothing marks its top
    toes: list[int]  # the ankle itself, where a foot has nothing below it
    tailed: bool

    @property
    def landmarks(self) -> list[int]:
        """The head, then the arms' and the legs' joints."""
        return [self.head, *(joint for limb in (*self.arms, *self.legs) for joint in limb)]


def find_rig(names: list[str], parents: list[int], given: Mapping[str, str]) -> Rig:
    """`parents[j]` is -1 for a root, and otherwise comes before j. `given` maps some of ROLES to names."""
    for role, name in given.items():
        check_choice("joint role", role, ROLES)
        if not name or name not in names:
            raise unknown("joint", name, [name for name in names if name][:100])
    lines: list[list[int]] = []  # each joint's ancestry, itself last
    for joint, parent in enumerate(parents):
        lines.append([*(lines[parent] if parent >= 0 else []), joint])

    words = split_names(names)
    helpers = find_helpers(names, words)

    def named(role: str, kinds: str, side: str = "", otherwise: int | None = None) -> int:
        if role in given:
            return names.index(given[role])
        for joint in range(len(names)):
            if is_named(words[joint], kinds, side) and joint not in helpers:
                return joint
        if otherwise is not None:
            return otherwise
        raise ValueError(
            f"no joint is named like a {role.replace('_', ' ')}; pass --joints {role} NAME "
            f"(the joints are {', '.join(name[:40] for name in names[:80] if name)})"
        )

    def limb(parts: tuple[str, str, str], side: str) -> list[int]:
        end = named(f"{side}_{parts[2]}", _LIMBS[parts], side)
        chain = [*(joint for joint in lines[end][:-1] if joint not in helpers), end]
        if len(chain) < 4:
            raise ValueError(f"'{names[end]}' has no two limb joints above it; export the whole skeleton")
        roles = (f"{side}_{part}" for part in parts)
        return [
            names.index(given[role]) if role in given else joint for role, joint in zip(roles, chain[-3:], strict=True)
        ]

    arms, legs = ([limb(parts, side) for side in _SIDES] for parts in _LIMBS)
    trunk = sorted(set(lines[arms[0][0]]) & set(lines[arms[1][0]]))
    glued = (joint for joint, some in enumerate(words) if is_named(some, ".*head") and set(trunk) < set(lines[joint]))
    head = named("head", "head|skull", otherwise=next(glued, _top_of_neck(words, lines, trunk)))
    limbs = [*arms, *legs]
    shared = set(lines[head]).intersection(*(lines[joint] for chain in limbs for joint in chain))
    if not shared or len({chain[-1] for chain in limbs}) < 4 or any(head in lines[chain[0]] for chain in limbs):
        raise ValueError("its head, hands and feet are not those of one body; name them with --joints")
    body = [joint for joint, line in enumerate(lines) if max(shared) in line and names[joint]]
    chest = max(set(trunk) & set(lines[head]))
    crowns = [joint for joint, some in enumerate(words) if not some or is_named(some, "(head)?(top|end|nub)")]
    return Rig(
        pelvis=max(set(lines[legs[0][0]]) & set(lines[legs[1][0]])),
        spine=[joint for joint in trunk if joint not in lines[legs[0][0]]],
        head=head,
        arms=arms,
        legs=legs,
        body=body,
        necks=[joint for joint in lines[head] if joint >= chest],
        crown=next((joint for joint in crowns if parents[joint] == head), head),
        toes=[parents.index(leg[2]) if leg[2] in parents else leg[2] for leg in legs],
        tailed=any(is_named(words[joint], "tail") for joint in body),
    )


def _top_of_neck(words: list[list[str]], lines: list[list[int]], trunk: list[int]) -> int | None:
    """The head of a rig that names it as one more neck or spine joint: the last of two or more above the `trunk`."""
    necks = [
        joint
        for joint, line in enumerate(lines)
        if trunk and trunk[-1] in line[:-2] and is_named(words[joint], ".*neck|spine")
    ]
    if not necks:
        return None
    above = [words[joint] for joint, line in enumerate(lines) if line[-2:-1] == necks[-1:] and words[joint]]
    # Anything else above it may be the head, under a name that we do not know.
    return necks[-1] if all(is_named(some, ".*(eye|jaw|face|end|top|nub)") for some in above) else None
