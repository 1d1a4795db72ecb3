"""UpDn, and the import of its official weights."""

from vqa_cl.models.updn.network import UpDn, UpDnSettings

__all__ = ["UpDn", "UpDnSettings"]
