"""Turns whatever users pass (arrays, tables, formulas, group labels) into `Rows`."""

from ebci._inputs.binding import Request, bind, bind_for_fit
from ebci._inputs.factors import parse_role
from ebci._inputs.layout import Layout, Reads
from ebci._inputs.origin import Origin

__all__ = ["Layout", "Origin", "Reads", "Request", "bind", "bind_for_fit", "parse_role"]
