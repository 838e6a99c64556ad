"""A plain MLP on the raw features. It uses no graph at all."""

from ..method import Method

METHOD = Method()
