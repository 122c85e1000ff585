"""From old recordings to ranked findings.

`analyze_recordings(["recordings"], "out")` does what `meltwatch analyze` does.
"""

from meltwatch.analysis.pipeline import Analysis, analyze_recordings
from meltwatch.analysis.results import Finding, RecordingResult

__all__ = ["Analysis", "Finding", "RecordingResult", "analyze_recordings"]
