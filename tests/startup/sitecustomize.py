"""Python runs this file first in each process that `Commands` starts.

It tunes the garbage collector as the `surefoot` command does, which makes an agent framework quicker to import.
"""

import atexit
import gc

gc.set_threshold(500_000, 0, 0)
atexit.register(gc.freeze)
