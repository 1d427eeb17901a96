"""Races random layers and small networks against onnxruntime and OpenVINO, to find speed cliffs.

Each seed draws other graphs. Each is compiled with no options, and must match onnxruntime's result.
A speed is against the faster peer, and above 1 means that braze is faster.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx_race import Result, WrongResult, load_peers, race
from record import Row, add_selection, record, shortfall, summary, table
from sweep_graphs import FAMILIES, Drawn, draw
from timing import keep_freed_memory

import braze

ROUNDS = 2


def race_graph(graph: Drawn, folder: Path | None) -> Result:
    model = graph.model()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / f"{graph.name}.onnx")
        np.savez(folder / f"{graph.name}.npz", x=graph.layers.x)
    executable = braze.compile(model)
    return race(
        lambda feed: list(executable.run(feed).values()),
        load_peers(model.SerializeToString()),
        {"x": graph.layers.x},
        graph.layers.tolerance,
        ROUNDS,
    )


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, FAMILIES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=8, help="how many graphs of each family")
    parser.add_argument("--keep", type=Path, help="a folder for each graph's model and input")
    parser.add_argument("--geomean", type=float, default=0, help="fail below this mean speed")
    parser.add_argument("--worst", type=float, default=0, help="fail below this worst speed")
    args = parser.parse_args()
    keep_freed_memory()

    speeds: dict[str, list[float]] = defaultdict(list)
    failed = []
    for graph in draw(args.seed, args.each, args.only or FAMILIES):
        try:
            result = race_graph(graph, args.keep)
            speeds[graph.family].append(result.speed())
            outcome = f"{result.speed():6.2f}x {result.seconds['braze'] * 1e6:7.0f} us"
        except (braze.Error, WrongResult) as error:
            failed.append(graph.name)
            outcome = f"FAILED: {error}"
        print(f"{graph.name:16} {outcome}  {graph}", flush=True)
    if failed:
        return f"these graphs failed: {', '.join(failed)}"

    rows: list[Row] = [
        {
            "Family": f"`{family}`",
            "Speed": f"{statistics.geometric_mean(values):.2f}x",
            "Worst": f"{min(values):.2f}x",
        }
        for family, values in speeds.items()
    ]
    every = [speed for values in speeds.values() for speed in values]
    verdict = f"On the {len(every)} graphs of seed {args.seed}, braze's speed is {summary(every)}."
    print(table(rows), verdict, sep="\n\n")
    if args.record:
        record("sweep", verdict, table(rows))
    return shortfall(every, args.geomean, args.worst)


if __name__ == "__main__":
    sys.exit(main())
