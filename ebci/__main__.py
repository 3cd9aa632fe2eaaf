"""`python -m ebci` runs the command line."""

import sys

from ebci._cli import main

if __name__ == "__main__":
    sys.exit(main())
