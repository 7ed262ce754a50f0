"""`up` builds the site anew, `run COMMAND...` runs a command as its submitter, and `down` removes it."""

import argparse
import os

from tools.site.lifecycle import Site


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.site", description=__doc__)
    parser.add_argument("action", choices=("up", "run", "down"))
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options, site = parser.parse_args(), Site()
    if os.geteuid():
        parser.error("namespaces and another account need root")
    if options.action == "up":
        site.up()
        print(f"Ready. The workers' Python is {site.python}, and the logs are in {site.folder}/logs")
    elif options.action == "down":
        site.down()
    elif not site.is_up:
        parser.error("the site is not up")
    else:
        os.execvp("nsenter", site.command(*options.command))


if __name__ == "__main__":
    main()
