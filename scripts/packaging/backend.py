"""The PEP 517 backend that makes `pip install .` and `pip install git+URL` work."""

import shutil
import subprocess
import tempfile
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # If it is set, it holds the build of another checkout.
        subprocess.run(["env", "-u", "WHEELMILL_SETUP_DIR", "scripts/package", folder], check=True)
        (wheel,) = Path(folder).glob("*.whl")
        shutil.move(wheel, Path(wheel_directory) / wheel.name)
    return wheel.name
