"""Nymeria's recording of the Xsens body suit."""

import zipfile
from pathlib import Path

import numpy as np

from ...body.skeleton import FPS, JOINTS
from ...datasets.dataset import MAX_FRAMES
from ..segments import transforms

_RATE = 240
_SEGMENTS = 23
_MAX_BYTES = MAX_FRAMES // FPS * _RATE * _SEGMENTS * 4 * 8  # of one array, unpacked


class BodySuit:
    """An `xdata.npz`, with its two known glitches repaired."""

    def __init__(self, path: Path) -> None:
        try:
            with np.load(path) as file:
                if max(member.file_size for member in file.zip.infolist()) > _MAX_BYTES:
                    raise ValueError(f"it is over the limit of {MAX_FRAMES // FPS // 3600} hours")
                times = file["timestamps_us"].astype(np.int64).ravel()
                wxyz = file["segment_qWXYZ"].reshape(len(times), _SEGMENTS, 4)[:, :JOINTS]
                self._positions = file["segment_tXYZ"].reshape(len(times), _SEGMENTS, 3)[:, :JOINTS]
            self.times = 1000 * _even_out(times)
            """(samples,) nanoseconds of time code."""
        except (OSError, ValueError, LookupError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"cannot use {path} ({error}); download it again") from error
        self._wxyz = _fill_dropouts(wxyz)

    def segments(self, samples: np.ndarray) -> np.ndarray:
        """Each segment's 4 × 4 transform at these `samples`, in metres."""
        return transforms(self._wxyz[samples], self._positions[samples])


def _even_out(times: np.ndarray) -> np.ndarray:
    """Microseconds, with intervals far from the nominal one put right."""
    steps = np.diff(times)
    mended = times[0] + np.r_[0, np.where(np.abs(steps - 1e6 / _RATE) > 1000, 10**6 // _RATE, steps).cumsum()]
    if abs(mended[-1] - times[-1]) > 10_000:
        raise ValueError(f"its timestamps are {abs(mended[-1] - times[-1]) / 1000:.0f} ms from a steady 240 Hz")
    return mended


def _fill_dropouts(wxyz: np.ndarray) -> np.ndarray:
    """(T, J, 4), each near-zero quaternion taking the last good value, or at the start the identity."""
    good = np.linalg.norm(wxyz, axis=-1) >= 0.5
    padded = np.concatenate([np.zeros_like(wxyz[:1]), wxyz])
    padded[0, :, 0] = 1
    latest = np.maximum.accumulate(good * np.arange(1, len(wxyz) + 1)[:, None])
    return np.take_along_axis(padded, latest[..., None], 0)
