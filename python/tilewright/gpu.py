"""GPUs through the driver alone, for programs that do not use PyTorch: their properties, arrays and timing."""

from __future__ import annotations

import os
import sys

from tilewright import _core
from tilewright._core import Device, DeviceArray, Event, Graph, devices, driver_version, nvrtc_info, synchronize

__all__ = ["Device", "DeviceArray", "Event", "Graph", "devices", "driver_version", "nvrtc_info", "synchronize"]

_core.set_package_folders([os.fsencode(folder) for folder in sys.path if folder])  # NVRTC's wheel may be in one
