"""Lists the machine's processes with `ps`."""

import subprocess


def _list_processes():
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], errors="replace")
    rows = (line.split(None, 3) for line in listing.splitlines())
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if state[0] != "Z"}


def find_descendants(pid):
    """The command line of every process below `pid`, by its id."""
    table, found, parents = _list_processes(), {}, {pid}
    while children := {child: command for child, (parent, command) in table.items() if parent in parents}:
        found |= children
        parents = set(children)
    return found


def is_alive(pid):
    return pid in _list_processes()
