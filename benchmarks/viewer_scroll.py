"""How soon the viewer shows a store and a long run, and how smoothly that run scrolls, in a real Chromium.

python benchmarks/viewer_scroll.py [--attempts 10000] [--store FILE]

With --store, the first page and the newest run are timed on that store. `store_scale.py` makes one.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from everycall._store.queries import open_queries
from tests.store.samples import write
from tests.view.browsing import chromium, viewing
from tests.view.stories import long

FRAMES = 300
ROUNDS = 5
# Resolves to the time between frames, and the number of frames whose last visible row was missing.
SCROLL = """async ([frames, pixels]) => {
  const scroller = document.querySelector(".scroller");
  const { left, bottom } = scroller.getBoundingClientRect();
  const frame = () => new Promise(requestAnimationFrame);
  const gaps = [];
  let blank = 0;
  scroller.scrollTop = 0;
  for (let last = await frame(); gaps.length < frames; ) {
    scroller.scrollTop += pixels ?? (scroller.scrollHeight - scroller.clientHeight) / frames;
    const now = await frame();
    blank += !document.elementFromPoint(left + 50, bottom - 10).closest(".row");
    gaps.push(now - last);
    last = now;
  }
  return [gaps, blank];
}"""


def show_time(label, action):
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    print(f"{label:<44}{statistics.median(times):6.2f} s   (slowest of {ROUNDS}: {max(times):.2f} s)")


def load(page, address, selector):
    page.goto("about:blank")
    page.goto(address)
    page.wait_for_selector(selector)


def time_store(page, store):
    queries = open_queries(store)
    run = queries.resolve()
    print(
        f"{sum(each.totals.attempts for each in queries.runs()):,} attempts in {queries.count_runs():,} runs"
    )

    def from_cold():
        with viewing(store) as url:
            load(page, url, ".runs")

    show_time("command's start to the first page", from_cold)
    with viewing(store) as url:
        show_time("first page", lambda: load(page, url, ".runs"))
        address = f"{url}#run={run.id}"
        show_time(
            f"first rows of a run of {run.totals.attempts:,}", lambda: load(page, address, ".canvas .row")
        )
        show_time("all of that run", lambda: load(page, address, ".run-page:has(.panes):not(:has(.notice))"))


def time_scrolling(page, store):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_s():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    with viewing(store) as url:
        load(page, f"{url}#run=run", ".run-page:has(.panes):not(:has(.notice))")
        for label, pixels in (
            ("at rest", 0),
            ("wheel, 100 px a frame", 100),
            ("drag, all rows new each frame", None),
        ):
            before = busy_s()
            gaps, blank = page.evaluate(SCROLL, [FRAMES, pixels])
            cpu_ms = (busy_s() - before) / FRAMES * 1000
            median, slow = statistics.median(gaps), statistics.quantiles(gaps, n=20)[-1]
            print(f"{label:<32}frame {median:.1f} ms, 95% {slow:.1f} ms; CPU {cpu_ms:.1f} ms; {blank} blank")
        print(f"rows in the document: {page.get_by_role('treeitem').count()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=10_000)
    parser.add_argument("--store", help="a large store, such as one with a million attempts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        store = Path(folder, "runs.db")
        write(store, list(long(arguments.attempts)))
        time_store(page, arguments.store or store)
        time_scrolling(page, store)


if __name__ == "__main__":
    main()
