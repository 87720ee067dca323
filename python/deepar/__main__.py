"""The `deepar` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would raise an exception after the command has dealt with Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["deepar", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
