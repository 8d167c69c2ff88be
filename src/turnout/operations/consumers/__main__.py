"""Starts a consumer's process. Searching its imports for garbage would take a fifth of its start."""

import gc
import sys

if __name__ == "__main__":
    gc.disable()
    from turnout.operations.consumers.process import main

    sys.exit(main(*sys.argv[1:]))
