"""program.py URL NEIGHBOUR ORDER: does the work beside a neighbour, and prints what both came to.

ORDER says whether the neighbour starts `before` or `after` our recording, or `alone`, with none.
"""

import json
import logging
import sys
from contextlib import ExitStack

import neighbours


def refuse_other_hosts(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple) and arguments[1][0] != "127.0.0.1":
        raise SystemExit(f"tried to reach {arguments[1]}")


def recording():
    import everycall

    return everycall.record(store="runs.db")


sys.addaudithook(refuse_other_hosts)
logging.getLogger("everycall.fallback").disabled = True
url, name, order = sys.argv[1:]
with ExitStack() as scopes:
    if order == "after":
        scopes.enter_context(recording())
    seen_by_neighbour = scopes.enter_context(getattr(neighbours, name)())
    if order == "before":
        scopes.enter_context(recording())
    import work

    answers = work.run(url, on_trio=name == "trio")
    print(json.dumps({"answers": answers, "neighbour": seen_by_neighbour()}))
