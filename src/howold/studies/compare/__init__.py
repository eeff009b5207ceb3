"""Whether apparent age differs between before and after, for one person or for a study of many."""

from howold.studies.compare.change import Change, Verdict
from howold.studies.compare.person import compare_faces

__all__ = ["Change", "Verdict", "compare_faces"]
