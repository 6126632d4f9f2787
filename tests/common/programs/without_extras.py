"""Reads the files `a` and `b` as if no optional package were installed."""

import sys


def main():
    sys.modules.update(dict.fromkeys(["isal", "python_calamine", "pyarrow", "numpy"]))
    from pypilot_apps.common import blocks, discovery, errors, tables

    [source] = discovery.find_sources(["a"])
    print(list(tables.read_rows(blocks.read_blocks(source), ",")))
    try:
        discovery.find_sources(["b"])
    except errors.InputError as error:
        print(error)


main()
