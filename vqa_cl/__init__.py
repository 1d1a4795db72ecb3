"""Curriculum learning for visual question answering."""

import sys

from vqa_cl.compat import Forwarder

__version__ = "0.1.0"

sys.meta_path.append(Forwarder())
