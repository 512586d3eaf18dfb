"""Reads joint names, however an exporter decorates them."""

import re
from collections import Counter

_SIDES = {"left": "left|l|lf|lt|lft", "right": "right|r|rt|rgt|rht"}
_HELPER = re.compile(r"twist|roll|share|^(ik|pole|target)$")


def split_names(names: list[str]) -> list[list[str]]:
    """Each name's words in lower case, without a namespace or the prefix and suffix that most of the rig shares."""
    bare = [re.split(r"[:|]", name)[-1] for name in names]
    words = [[word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)] for name in bare]
    named = [some for some in words if some]
    for end in (0, -1):
        while ends := Counter(some[end] for some in named if len(some) > 1).most_common(1):
            word, count = ends[0]
            if count < 0.8 * len(named):
                break
            for some in named:
                if len(some) > 1 and some[end] == word:
                    del some[end]
    return words


def is_named(words: list[str], kinds: str, side: str = "") -> bool:
    """Whether a name's `words` have one of `kinds`, such as "hand|wrist", and the `side`, if it is left or right."""

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    if not side:
        return has(kinds)
    sides = _SIDES[side]
    return (has(kinds) and has(sides)) or has(f"(.*{side}|{sides})({kinds})|({kinds})({side}.*|{sides})")


def find_helpers(names: list[str], words: list[list[str]]) -> set[int]:
    """The joints that only shape the skin or steer the rig. `words` are from `split_names`."""
    return {
        joint
        for joint, name in enumerate(names)
        # Blender numbers the further parts of a divided bone.
        if any(map(_HELPER.search, words[joint])) or (re.search(r"\.\d{3}$", name) and name[:-4] in names)
    }
