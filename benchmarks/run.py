"""Time tomoloom beside its peers: `python benchmarks/run.py [GROUP]...`. Run nothing else meanwhile."""

import sys
from importlib import import_module

import stages

GROUPS = ["stages", "startup", "projectors", "whole_runs", "fdk", "iterative", "materials", "sweeps", "gpu"]


def print_table(rows):
    print("| Work | tomoloom | Peer | Peer's time | Times as fast |\n|---|--:|---|--:|--:|")
    for work, ours, peer, theirs in rows:
        print(f"| {work} | {ours:.3g} s | {peer} | {theirs:.3g} s | {theirs / ours:.3g} |", flush=True)


if __name__ == "__main__":
    for group in sys.argv[1:] or GROUPS:
        print(f"\n## {group}\n")
        if group == "stages":
            stages.main([])
        else:
            print_table(import_module(group).rows())
