"""Writes one motion as many exporters would."""

import warnings

import numpy as np
import roma
import torch
from scipy.spatial.transform import Rotation

from lwm_gym.importers.mocap.files import read_motion
from lwm_gym.importers.mocap.retarget import Hints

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
TO_Z_UP = np.roll(np.eye(3), 1, 0)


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
            f"OFFSET {_text(offset)}",
            channels,
            *(children or end),
            "}",
        ]

    lines = describe(0)
    if extra_root:
        lines = ["ROOT Reference", "{", "OFFSET 0 0 0", f"CHANNELS 6 {places} {rotations}", *lines, "}"]
    lines = ["HIERARCHY", *lines, "MOTION", f"Frames: {4 * fps + 1}", f"Frame Time: {1 / fps:.6f}"]
    for frame in range(4 * fps + 1):
        lines.append(_text([*[0] * 6 * extra_root, *scale * world @ (0, 92 + floor, speed * frame / fps), *values]))
    return "\n".join(lines) + "\n"


def read_text(folder, text, name="take.bvh", **hints):
    (folder / name).write_text(text, "utf-8")
    return read_motion(folder / name, Hints(**hints))


def degrees_apart(first, second):
    """Rotations (..., 3, 3) -> (...)."""
    return roma.rotmat_geodesic_distance(*(torch.as_tensor(part).float() for part in (first, second))).rad2deg()


def turn(axes, degrees):
    return Rotation.from_euler(axes, degrees, degrees=True).as_matrix()


class Take:
    """A rig in motion that a test can pose, and write out with any local axes. Centimetres, y up, facing z.

    At rest it is in a T-pose with its palms down. It walks forward for 3 s, swinging its bent arms.
    """

    def __init__(self, spine=3, style="plain", fps=20, speed=40, seconds=3):
        joints = _skeleton(spine, STYLES.get(style, style))
        self.names, self.roles, self.parents = ([joint[part] for joint in joints] for part in range(3))
        self.offsets = np.array([joint[3] for joint in joints], float)
        self.offsets[[self.roles.index("LeftHand"), self.roles.index("RightHand")], 2] = 0
        self.fps = fps
        times = np.arange(seconds * fps + 1) / fps
        self.root = np.stack([0 * times, 92 + 0 * times, speed * times], 1)
        self.local = np.tile(np.eye(3), (len(times), len(joints), 1, 1))
        for side, sign in (("Left", 1), ("Right", -1)):
            self.pose(f"{side}Arm", turn("x", sign * 20 * np.sin(5 * times)[:, None]) @ turn("z", -sign * 75))
            self.pose(f"{side}ForeArm", turn("y", -sign * 40))

    def pose(self, role, rotation):
        self.local[:, self.roles.index(role)] = rotation
        return self

    def prepend(self, root, frames=1, pose=None):
        """Start with a held T-pose, or another `pose` by role."""
        local = np.stack([(pose or {}).get(role, np.eye(3)) for role in self.roles])
        self.local = np.concatenate([[local] * frames, self.local])
        self.root = np.concatenate([[root] * frames, self.root])
        return self

    def world(self):
        """Positions (T, J, 3) and rotations (T, J, 3, 3)."""
        points, turns = [self.root], [self.local[:, 0]]
        for joint, parent in list(enumerate(self.parents))[1:]:
            points.append(points[parent] + turns[parent] @ self.offsets[joint])
            turns.append(turns[parent] @ self.local[:, joint])
        return np.stack(points, 1), np.stack(turns, 1)

    def segment(self, role):
        """A joint's true rotations (T, 3, 3) in our axes, when the file is y up."""
        return TO_Z_UP @ self.world()[1][:, self.roles.index(role)] @ TO_Z_UP.T

    def bone_axes(self, convention):
        """Local axes as a Maya rig has them: the trunk's are `convention` (3, 3), and limbs lie along its up too."""
        limbs = {"LeftArm": -90, "LeftForeArm": -90, "LeftHand": -90, "Leg": 180, "Foot": 180}
        limbs |= {"RightArm": 90, "RightForeArm": 90, "RightHand": 90}
        swings = [next((limbs[part] for part in limbs if role.endswith(part)), 0) for role in self.roles]
        return turn("z", np.array(swings)[:, None]) @ convention

    def bvh(self, axes=None, up="y", tip=(0, 18, 0)):
        """`axes` (J, 3, 3) are each joint's own axes in the T-pose. `tip` is the head's end site."""
        world = turn("xyz", UPS[up])
        axes = np.tile(world.T, (len(self.names), 1, 1)) if axes is None else axes
        above = np.stack([world.T if parent < 0 else axes[parent] for parent in self.parents])
        local = (above.swapaxes(1, 2) @ self.local @ axes).reshape(-1, 3, 3)
        with warnings.catch_warnings(action="ignore"):  # of gimbal lock, where any of the answers will do
            angles = Rotation.from_matrix(local).as_euler("ZXY", degrees=True)

        def describe(joint):
            name, places = self.names[joint], "3" if joint else "6 Xposition Yposition Zposition"
            children = [
                line for child, parent in enumerate(self.parents) if parent == joint for line in describe(child)
            ]
            end = axes[joint].T @ (tip if self.roles[joint] == "Head" else (0, 0, 0))
            return [
                f"{'JOINT' if joint else 'ROOT'} {name}\n{{\nOFFSET {_text(above[joint].T @ self.offsets[joint])}",
                f"CHANNELS {places} Zrotation Xrotation Yrotation",
                *(children or [f"End Site\n{{\nOFFSET {_text(end)}\n}}"]),
                "}",
            ]

        def depth_first(joint):
            return [joint, *(j for c, parent in enumerate(self.parents) if parent == joint for j in depth_first(c))]

        angles = angles.reshape(len(self.root), -1, 3)[:, depth_first(0)].reshape(len(self.root), -1)
        header = ["HIERARCHY", *describe(0), "MOTION", f"Frames: {len(angles)}", f"Frame Time: {1 / self.fps:.6f}"]
        return "\n".join([*header, *map(_text, np.c_[self.root @ world.T, angles])]) + "\n"


def _text(values):
    return " ".join(f"{value:.5f}" for value in values)
