"""Figures, tables and the HTML page. Matplotlib and Jinja2 are imported only when they are needed."""

from gpusel.report.report import Report, list_study_files
from gpusel.report.sources import check_files

__all__ = ["Report", "check_files", "list_study_files"]
