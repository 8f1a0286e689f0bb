"""Exact basins of 2×2 coordination games under the q-replicator dynamics, with no integration."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
