"""From old recordings to ranked findings.

`analyze_recordings(["recordings"], "out")` does what `meltwatch analyze` does.
"""

from meltwatch.analysis.pipeline import Analysis, analyze_recordings
from meltwatch.analysis.results import RecordingFinding, RecordingResult

__all__ = ["Analysis", "RecordingFinding", "RecordingResult", "analyze_recordings"]
