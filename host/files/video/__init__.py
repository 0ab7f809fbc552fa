"""Video input: files, folders of frames and arrays, decoded as a stream of integer frames."""

from accel.host.files.video.clip import Clip, read_image
from accel.host.files.video.discovery import find_clips, open_clip
from accel.host.files.video.pixels import Mode

__all__ = ["Clip", "Mode", "find_clips", "open_clip", "read_image"]
