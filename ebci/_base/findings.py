"""For the command line, until it has moved."""

from ebci._base.model import BaseModel
from ebci._base.result import result_summary

__all__ = ["model_summary", "result_summary"]
model_summary = BaseModel._outline
