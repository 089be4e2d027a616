"""Questions over records: where the money of a run went, and how two runs differ. Pure."""

from everycall._analysis.comparison import Recorded, compare
from everycall._analysis.explanation import explain
from everycall._analysis.results import Comparison, Explanation, Finding

__all__ = ["Comparison", "Explanation", "Finding", "Recorded", "compare", "explain"]
