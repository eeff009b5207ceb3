"""Whether apparent age differs between before and after, for one person or for a study of many."""

from howold.studies.compare.change import Change, Difference, Verdict
from howold.studies.compare.comparison import Comparison, compare
from howold.studies.compare.design import Design, Subject, from_paths, from_table
from howold.studies.compare.person import compare_faces

__all__ = [
    "Change",
    "Comparison",
    "Design",
    "Difference",
    "Subject",
    "Verdict",
    "compare",
    "compare_faces",
    "from_paths",
    "from_table",
]
