"""Turns whatever users pass (arrays, tables, formulas, group labels) into `Rows`."""

from ebci._inputs.factors import parse_role
from ebci._inputs.fitting import Request, bind_for_fit
from ebci._inputs.layout import Layout, Reads
from ebci._inputs.origin import Origin
from ebci._inputs.scoring import bind

__all__ = ["Layout", "Origin", "Reads", "Request", "bind", "bind_for_fit", "parse_role"]
