"""Time tomoloom beside its peers: `python benchmarks/run.py [GROUP]...`. Run nothing else meanwhile."""

import sys
from importlib import import_module

GROUPS = ["projectors", "whole_runs", "corrections", "readers", "iterative", "sweeps", "gpu"]

if __name__ == "__main__":
    print("| Work | tomoloom | Peer | Peer's time | Times as fast |\n|---|--:|---|--:|--:|")
    for group in sys.argv[1:] or GROUPS:
        for work, ours, peer, theirs in import_module(group).rows():
            print(f"| {work} | {ours:.3g} s | {peer} | {theirs:.3g} s | {theirs / ours:.3g} |", flush=True)
