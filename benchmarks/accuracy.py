"""The figures of docs/accuracy.md, from the outside scorer and the installed `likeminded` command.

    python benchmarks/accuracy.py CHECK_PY DATA_FOLDER [--method paper] [--checks cold pairs]

CHECK_PY is the scorer's script. DATA_FOLDER holds a data folder for each public set.
"""

import argparse
import subprocess
import sys
from pathlib import Path

CHECKS = {
    "cold": ["lastfm", "ml-100k", "ciao", "douban"],
    "warm": ["lastfm", "ml-100k", "ciao"],
    "future": ["ml-100k", "ciao"],
    "liked": ["ml-100k"],
    "new_items": ["lastfm", "ml-100k", "douban"],
    "pairs": ["lastfm", "ml-100k", "ciao", "douban"],
    "friends": ["lastfm"],
    "lookalike": ["lastfm", "ml-100k"],
    "ratings": ["filmtrust", "ciao"],
}
SEEDS = {"filmtrust": "0 1 2", "lastfm": "0 1 2", "ml-100k": "0 1 2", "ciao": "0", "douban": "0"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--method", default="best")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    options = parser.parse_args()
    for check in options.checks:
        for name in CHECKS[check]:
            print(f"{check:10}{name:10}", end="", flush=True)
            task = [options.scorer, check, options.data / name, "--seeds", *SEEDS[name].split()]
            subprocess.run([sys.executable, "-B", *task, f"--fit-args=--method {options.method}"], check=True)
