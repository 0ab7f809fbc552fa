"""A build hook that refuses an editable install which could not import half of the package."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RequireLinks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" and not (Path(self.root) / "accel" / "host").is_dir():
            raise RuntimeError(
                "An editable install needs the symbolic links in accel/. Clone with "
                "`git clone -c core.symlinks=true`, or install without --editable."
            )
