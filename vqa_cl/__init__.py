"""Curriculum learning for visual question answering."""

import sys
import time

from vqa_cl.compat import Forwarder

__version__ = "0.1.0"
IMPORTED_AT = time.time()

sys.meta_path.append(Forwarder())
