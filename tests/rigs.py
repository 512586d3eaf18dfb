"""Writes one motion as many exporters would."""

import numpy as np
from scipy.spatial.transform import Rotation

_ARM = {"Shoulder": (3, 9, 0), "Arm": (14, 0, 0), "ForeArm": (29, 0, 0), "Hand": (24, 0, 2)}
_LEG = {"UpLeg": (9, 0, 0), "Leg": (0, -44.32, 0), "Foot": (0, -44.32, 0), "Toe": (0, -3, 12)}
_SMPL = dict(zip([*_ARM, *_LEG], ["Collar", "Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle", "Foot"], strict=True))
_BLENDER = dict(
    zip([*_ARM, *_LEG], ["shoulder", "upper_arm", "forearm", "hand", "thigh", "shin", "foot", "toe"], strict=True)
)
STYLES = {
    "plain": lambda side, part: side + part,
    "mixamo": lambda side, part: f"mixamorig:{side}{part}",
    "smpl": lambda side, part: f"{side[:1]}_{_SMPL[part]}" if side else part,
    "xsens": lambda side, part: side + _SMPL.get(part, part).replace("Foot", "Toe"),
    "blender": lambda side, part: f"{_BLENDER[part]}.{side[0]}" if side else part.lower(),
    "biped": lambda side, part: f"Bip01 {side[:1]} {part}",
    "upper": lambda side, part: (side + part).upper(),
    "lower": lambda side, part: (side[:1] + part).lower(),
}
UPS = {"y": (0, 0, 0), "z": (90, 0, 0), "x": (0, 0, -90), "-y": (180, 0, 0), "-z": (-90, 0, 0)}


def _skeleton(spine, style):
    """(name, role, parent, offset in centimetres with y up) for a T-pose that faces z."""
    joints = [(style("", "Hips"), "Hips", -1, (0, 0, 0))]
    joints += [(style("", f"Spine{i}"), "Spine", i, (0, 37 / spine, 0)) for i in range(spine)]
    joints += [(style("", "Neck"), "Neck", spine, (0, 15, 0)), (style("", "Head"), "Head", spine + 1, (0, 10, 0))]
    for limb, base in ((_ARM, spine), (_LEG, 0)):
        for side, sign in (("Left", 1), ("Right", -1)):
            for number, (part, (x, y, z)) in enumerate(limb.items()):
                joints.append((style(side, part), side + part, len(joints) - 1 if number else base, (sign * x, y, z)))
    return joints


def walking_bvh(
    scale=1.0, up="y", order="ZXY", fps=20, style="plain", spine=2, a_pose=False, positions=None, extra_root=False,
    mirrored=False, speed=40, floor=0,
):  # fmt: skip
    """Someone walks forward at 0.4 m/s for 4 s, in a T-pose but for the right arm, which points ahead.

    `positions` gives every joint position channels, which "replace" its offset or "add" to it.
    """
    joints, world = (
        _skeleton(spine, STYLES.get(style, style)),
        Rotation.from_euler("xyz", UPS[up], degrees=True).as_matrix(),
    )
    world = world @ np.diag([-1 if mirrored else 1, 1, 1])
    turns = {role: Rotation.identity() for _, role, _, _ in joints} | {
        "RightArm": Rotation.from_euler("y", 80, degrees=True)
    }
    offsets = {role: np.array(offset, float) for _, role, _, offset in joints}
    for side, droop in (("Left", -45), ("Right", 45)) if a_pose else ():
        rest = Rotation.from_euler("z", droop, degrees=True)
        turns[f"{side}Arm"] *= rest.inv()
        offsets |= {side + part: rest.apply(offsets[side + part]) for part in ("ForeArm", "Hand")}

    def numbers(values):
        return " ".join(f"{value:.5f}" for value in values)

    rotations, places = " ".join(f"{axis}rotation" for axis in order), "Xposition Yposition Zposition"
    values = []

    def describe(number):
        name, role, parent, _ = joints[number]
        offset, placed = scale * world @ offsets[role], parent < 0 or positions
        angles = Rotation.from_matrix(world @ turns[role].as_matrix() @ world.T).as_euler(order, degrees=True)
        values.extend([*(offset * (positions == "replace") if placed and parent >= 0 else ()), *angles])
        children = [line for child, joint in enumerate(joints) if joint[2] == number for line in describe(child)]
        channels = f"CHANNELS 6 {places} {rotations}" if placed else f"CHANNELS 3 {rotations}"
        end = ["End Site", "{", "OFFSET 0 0 0", "}"]
        return [
            f"{'JOINT' if number or extra_root else 'ROOT'} {name}",
            "{",
            f"OFFSET {numbers(offset)}",
            channels,
            *(children or end),
            "}",
        ]

    lines = describe(0)
    if extra_root:
        lines = ["ROOT Reference", "{", "OFFSET 0 0 0", f"CHANNELS 6 {places} {rotations}", *lines, "}"]
    lines = ["HIERARCHY", *lines, "MOTION", f"Frames: {4 * fps + 1}", f"Frame Time: {1 / fps:.6f}"]
    for frame in range(4 * fps + 1):
        lines.append(numbers([*[0] * 6 * extra_root, *scale * world @ (0, 92 + floor, speed * frame / fps), *values]))
    return "\n".join(lines) + "\n"
