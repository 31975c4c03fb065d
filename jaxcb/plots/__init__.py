"""Plots, drawn on the caller's axes. This package is the only user of matplotlib."""

import lazy_loader as _lazy_loader

# Listed in __init__.pyi, so that one plot does not import what the others draw.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
