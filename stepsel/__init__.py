"""Regression variable selection with R's answers."""

import lazy_loader

import stepsel.families  # noqa: F401  (registers them)

__version__ = "0.2.1"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
