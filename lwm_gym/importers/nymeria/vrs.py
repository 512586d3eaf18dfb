"""The RGB frames, clocks and calibration of an Aria recording, through projectaria-tools."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...core.errors import needs_extra
from .sensor import SENSOR_FROM_UPRIGHT, upright_lens


class AriaVideo:
    """The RGB stream of a VRS file."""

    def __init__(self, path: Path) -> None:
        with needs_extra("aria"):
            from projectaria_tools.core import data_provider, sensor_data, stream_id

        provider: Any = data_provider.create_vrs_data_provider(str(path)) if path.is_file() else None
        self._provider = provider
        self._stream = stream_id.StreamId("214-1")
        clock = sensor_data.TimeDomain.TIME_CODE
        if provider is None or str(self._stream) not in map(str, provider.get_all_streams()):
            raise ValueError(f"{path} is missing, damaged or without RGB frames; download it again")
        if not provider.supports_time_domain(self._stream, clock):
            raise ValueError(f"{path} has no time code to match it with the body")
        self.times = np.array(provider.get_timestamps_ns(self._stream, clock), np.int64)
        """(frames,) nanoseconds of time code, the clock that the body suit shares."""
        calibration = provider.get_device_calibration().get_camera_calib("camera-rgb")
        sizes = int(calibration.get_image_size()[0]), provider.get_image_configuration(self._stream).image_width
        self.lens = upright_lens(calibration.get_projection_params().tolist(), *sizes)
        self.device_from_camera = calibration.get_transform_device_camera().to_matrix() @ SENSOR_FROM_UPRIGHT

    def device_times(self, times: np.ndarray) -> np.ndarray:
        """Time code -> the device's clock, which its trajectory uses. Both are nanoseconds."""
        return np.array([self._provider.convert_from_timecode_to_device_time_ns(time) for time in times.tolist()])

    def picture(self, frame: int) -> Image.Image:
        """The frame with this number, turned upright."""
        image = self._provider.get_image_data_by_index(self._stream, frame)[0]
        if not image.is_valid():
            raise ValueError(f"its RGB frame {frame} is damaged; download it again")
        return Image.fromarray(image.to_numpy_array()).transpose(Image.Transpose.ROTATE_270)
