"""Transformers: named conversions of one value, for use in a rule's `transform` or as filters."""

from crossdock.mapping.transformers.base import Transformer

__all__ = ["Transformer"]
