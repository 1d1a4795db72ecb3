"""The CLEVR execution engine."""

from vqa_cl.models.engine.network import Block, EngineSettings, ExecutionEngine

__all__ = ["Block", "EngineSettings", "ExecutionEngine"]
