"""The console's two speed targets, in real Chromium.

python -m benchmarks.console pages FOLDER       # made by benchmarks.big_folder
python -m benchmarks.console live FRAMES MODEL  # a folder of PNG frames, and a model for them
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.big_folder import JOB
from benchmarks.measuring import subscriber
from meltwatch_stream.store.folder import DataFolder
from tests.rig.browser import chromium, launch, serving
from tests.rig.commands import Running
from tests.rig.mosquitto import Mosquitto

FPS, BROWSERS = 2000, 3
PAGES = {
    "/": "#alarms li",
    "/setup": "#region",
    "/review": "#still img[src]:visible",
    "/review?show=alarms": "#still img[src]:visible",
    "/review?show=latest": "#still img[src]:visible",
    "/models": "#rivals",
    "/jobs": "#jobs tr",
    f"/job?name={JOB}": "#map .field",
    f"/job?name={JOB}&view=top": "#map .field",
    f"/review/spot?job={JOB}&view=x&across=72&across=73&up=5&up=9": "#still img[src]:visible",
    f"/job/report?name={JOB}": "footer",
}


def pages(broker, folder):
    """From asking for each page until its content is on show."""
    with serving(folder, broker) as console, chromium() as browser:
        page = browser.new_page()
        page.goto(f"{console.url}/login")
        print("| Page | First time, s | Median of 3 more, s |\n|---|---|---|")
        for path, content in PAGES.items():
            times = []
            for _ in range(4):
                started = time.perf_counter()
                page.goto(console.url + path)
                page.wait_for_selector(content)
                times.append(time.perf_counter() - started)
            print(f"| `{path}` | {times[0]:.2f} | {statistics.median(times[1:]):.2f} |", flush=True)
        print(f"Console memory: {psutil.Process(console.process.pid).memory_info().rss >> 20} MB")


def live(broker, scratch, frames, model, seconds):
    """A paced replay, watched by separate browsers that share the machine with it."""
    folder = DataFolder(scratch / "data", create=True)
    loops = round(seconds * FPS / sum(1 for _ in frames.glob("*.png")))
    with ExitStack() as stack:
        console = stack.enter_context(serving(folder.path, broker))
        first = stack.enter_context(chromium())
        others = (stack.enter_context(launch(first.browser_type)) for _ in range(BROWSERS - 1))
        tabs = [browser.new_page() for browser in (first, *others)]
        for tab in tabs:
            tab.goto(console.url)
            tab.evaluate("shown = []; pool.firstElementChild.onload = () => shown.push(Date.now())")
        flags = "--source", frames, "--model", model, "--fps", FPS, "--loop", loops, "--json"
        cell = "--cell", "c1", "--broker", broker.url, "--data-dir", folder.path
        server = psutil.Process(console.process.pid)
        with subscriber(broker, scratch) as heard, Running("run", *flags, *cell) as monitor:
            server.cpu_percent()
            monitor.process.wait(seconds + 120)
            share, output = server.cpu_percent(), monitor.output
        rates = [
            tab.evaluate("(shown.length - 1) * 1000 / (shown.at(-1) - shown[0])") for tab in tabs
        ]
    counts = json.loads(output[output.index("{\n") :])["frames"]
    print(
        f"{counts['seen']} frames at {heard.fps:.0f}/s: {sum(counts['lost'].values())} lost, "
        f"{heard.missing(counts['seen'])} missing at a subscriber; "
        f"p99 {statistics.quantiles(heard.latency_ms, n=100)[98]:.1f} ms\n"
        f"Pictures per second in each browser: {', '.join(f'{rate:.1f}' for rate in rates)}\n"
        f"The console took {share:.0f}% of a core"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["pages", "live"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name)) as mosquitto:
        if arguments.target == "pages":
            pages(mosquitto, *arguments.paths)
        else:
            live(mosquitto, Path(name), *arguments.paths, arguments.seconds)
