"""Starts recording in a child process, after the user's own sitecustomize, which takes this one's place.

Any Python on the machine may run this, however old, so it keeps to syntax that all of them read.
"""

import os
import sys


def _run_users_own():
    # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != folder]
    ours = sys.modules.pop(__name__)
    _keep_alive.append(ours)
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        # The import under way expects to find a module of this name when it ends.
        sys.modules.setdefault(__name__, ours)


def _say_not_joined(runs):
    # type: (str) -> None
    import json

    for run in json.loads(runs):
        if run.get("losses_folder") and os.access(run["losses_folder"], os.W_OK):
            open(os.path.join(run["losses_folder"], "0-not-joined"), "w").close()


def _join():
    # type: () -> None
    runs = os.environ.get("EVERYCALL_JOIN")
    if not runs:
        return
    try:
        if sys.hexversion < 0x030B0000:
            raise ImportError("it needs Python 3.11 or later")
        import json

        from everycall._recording.joined import join_run

        for run in json.loads(runs):
            replay_folder = run.pop("replay_folder", None)
            join_run(**run)
            if replay_folder:
                from everycall.testing._resume import resume_until_exit

                resume_until_exit(replay_folder, run.get("redact"), run.get("folders", ()))
    except Exception as error:
        if isinstance(error, ImportError) and os.environ.get("EVERYCALL_PROXIES"):
            return  # The proxy records it.
        if isinstance(error, ImportError):
            _say_not_joined(runs)
        cure = (
            ". Install everycall for that Python, or use --proxy." if isinstance(error, ImportError) else ""
        )
        sys.stderr.write("everycall: " + sys.executable + " is not recorded: " + str(error) + cure + "\n")


_keep_alive = []  # type: list[object]

if __name__ == "sitecustomize":
    try:
        _run_users_own()
    finally:
        _join()
