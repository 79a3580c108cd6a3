"""The `wheelmill` command of the wheel, which hands over to the program itself."""

import os
import signal
import sys


def main() -> None:
    # Python ignores this, and the compilers would inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "bin/wheelmill"), ["wheelmill", *sys.argv[1:]])


if __name__ == "__main__":
    main()
