from http.client import HTTPConnection
from urllib.parse import urlsplit

from meltwatch_stream.store import recordings, runs
from meltwatch_stream.store.folder import DataFolder
from tests.rig.browser import serving
from tests.rig.waiting import until


def test_a_folder_of_recordings_opens_on_review_until_a_monitor_runs(tmp_path, shared_broker):
    def get(path):
        connection = HTTPConnection(urlsplit(console.url).netloc, timeout=60)
        connection.request("GET", path)
        answer = connection.getresponse()
        found = answer.getheader("location"), answer.read().decode()
        connection.close()
        return found

    folder = DataFolder(tmp_path, create=True)
    with folder.writing() as db:
        assert not recordings.are_all_runs(db)
        recordings.begin(db, recordings.KnownRecording("r1", "may", "0", None, "may.mp4"), (0, 1))
    with serving(tmp_path, shared_broker) as console:
        assert get("/")[0] == "/review?show=alarms"
        assert "Not monitored" not in get("/review?show=alarms")[1]
        with folder.writing() as db:
            runs.begin(db, "r2", "sim", 2)
        until(lambda: "Not monitored" in get("/")[1], 30, "the Live page")
