"""The panel: its features, and the fitted model that applies it to new samples."""

from gpusel.study.panel.panel import Panel, load_panel
from gpusel.study.panel.validation import Validation

__all__ = ["Panel", "Validation", "load_panel"]
