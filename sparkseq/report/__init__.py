"""What a run tells people: warnings, and the report page. Both come from the manifest."""

from sparkseq.report.checks import review
from sparkseq.report.page import render_report

__all__ = ["render_report", "review"]
