"""The CLEVR execution engine."""

from vqa_cl.models.engine.network import EngineSettings, ExecutionEngine

__all__ = ["EngineSettings", "ExecutionEngine"]
