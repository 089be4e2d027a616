"""The `everycall` command, and `python -m everycall`."""

import sys


def main() -> None:
    """`everycall run` without options starts its program before it imports click. All else goes to click."""
    if sys.argv[1:2] == ["run"]:
        from everycall._launch import child
        from everycall._launch.launch import plain_launch

        if launch := plain_launch(sys.argv[2:]):
            with child.catching_signals() as signals:
                launch.start(signals)
                from everycall._cli import run_owner

                status = run_owner.follow(launch)
            child.exit_like(status)
    from everycall import _cli

    _cli.main(prog_name="everycall")


if __name__ == "__main__":
    main()
