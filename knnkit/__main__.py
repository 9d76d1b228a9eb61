"""`python -m knnkit`."""

import sys

from knnkit.cli import main

if __name__ == "__main__":
    sys.exit(main())
