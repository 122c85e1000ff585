"""`meltwatch baseline`."""

from typing import TYPE_CHECKING

from meltwatch.folder_flags import with_folder
from meltwatch.tables import print_outcome
from meltwatch.terminal import JsonFlag

if TYPE_CHECKING:
    from meltwatch_stream.control import Control


@with_folder
def baseline(control: "Control", as_json: JsonFlag = False) -> None:
    """After a new window or a re-mount: take the view of the last good track as the baseline."""
    print_outcome(control.take_baseline(), as_json)
