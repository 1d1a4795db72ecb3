"""Curriculum learning for visual question answering."""

import time

__version__ = "0.1.0"
IMPORTED_AT = time.time()
