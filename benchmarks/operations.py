#!/usr/bin/env python3
"""Time single operations beside NumPy, or PyTorch for upsampling, at two sizes.

    operations.py                                   everything that NumPy has
    operations.py --torch peers/bin/python          upsampling too
    operations.py -o sort argmax                    the operations whose names start like this

Each operation and size runs in a fresh process, which checks the result against the peer's. A time
is the best of several batches of calls, and "lead" is the peer's time over gnomon's. Memory is how
far the resident peak rises over compiling and a first call, result included. "grows" is the factor
from the base size to ten times that. The exit status is 1 if gnomon is slower anywhere.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BASE_SIZE = 1_000_000
BATCHES, BATCH_SECONDS, BUDGET_SECONDS = 7, 0.01, 0.4
ROW_LENGTH = 64


def vector(rng, size):
    return [rng.random(size)]


def matrix(rng, size):
    side = math.isqrt(size)
    return [rng.random((side, side))]


def cube(rng, size):
    side = round(size ** (1 / 3))
    return [rng.random((side, side, side), "float32")]


def elements(rng, size):
    return [rng.random(size), rng.integers(size, size=size)]


def rows(rng, size):
    count = size // ROW_LENGTH
    return [rng.random((count, ROW_LENGTH)), rng.integers(count, size=count)]


def images(rng, size):
    """Images that have `size` elements once they are twice as high and wide."""
    side = math.isqrt(size // 64)
    return [rng.random((2, 8, side, side), "float32")]


def transposed(m, x):
    # gnomon copies any result that would be a view, and lays it out in C order.
    return np.ascontiguousarray(x.T) if m is np else x.T


def scatter_add(m, values, indices):
    total = m.zeros_like(values)
    if m is not np:
        return m.inc_subtensor(total[indices], values)
    np.add.at(total, indices, values)
    return total


def normal(m, x):
    if m is np:
        return np.random.default_rng(0).normal(size=x.shape)
    import gnomon.random

    return gnomon.random.default_rng(0).normal(size=x.shape)


def upsample(m, x, mode):
    if m.__name__ != "torch":
        return m.nnet.upsample(x, 2, mode=mode)
    name = mode if mode == "nearest" else f"bi{mode}"
    return m.nn.functional.interpolate(x, scale_factor=2, mode=name)


def along(name, axis):
    return lambda m, x: getattr(m, name)(x, axis=axis)


class Operation(NamedTuple):
    data: Callable[..., list[Any]]
    expression: Callable[..., Any]  # Of a namespace, gnomon's or the peer's, and the data.
    peer: str = "numpy"
    is_random: bool = False


OPERATIONS = {
    **{
        f"{name}_axis{axis}": Operation(matrix, along(name, axis))
        for name in ("sum", "max", "argmax", "cumsum")
        for axis in (0, 1)
    },
    "transpose": Operation(matrix, transposed),
    "transpose_3d": Operation(cube, transposed),
    "sort": Operation(vector, along("sort", 0)),
    "sort_rows": Operation(matrix, along("sort", 1)),
    "argsort": Operation(vector, along("argsort", 0)),
    "gather_elements": Operation(elements, lambda _, x, indices: x[indices]),
    "gather_rows": Operation(rows, lambda _, x, indices: x[indices]),
    "scatter_add": Operation(elements, scatter_add),
    "normal": Operation(vector, normal, is_random=True),
    **{
        f"upsample_{mode}": Operation(images, partial(upsample, mode=mode), "torch")
        for mode in ("nearest", "linear", "cubic")
    },
}


def seconds_per_call(call):
    def batch(count):
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    deadline = time.perf_counter() + BUDGET_SECONDS
    times = [batch(1)]
    while len(times) < 2 or (len(times) <= BATCHES and time.perf_counter() < deadline):
        times.append(batch(math.ceil(BATCH_SECONDS / min(times))))
    return min(times)


def fingerprint(array, is_random):
    """Numbers that change when elements change size or place, or for draws their moments."""
    x = np.asarray(array).ravel()
    if is_random:
        return [1 + float(x.mean()), float(x.std())]
    sample = x[:: 1 + 2 * (x.size // 100_000)].astype("float64")
    return [x.size, float(sample.sum()), float((sample * np.linspace(0, 1, sample.size)).sum())]


def resident_bytes(field):
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found, "this kernel does not report resident memory"
    return 1024 * int(found[1])


def measure_gnomon(operation, arrays):
    import gnomon
    import gnomon.tensor as T

    # Pages of code that are read for the first time do not count.
    before = resident_bytes("VmRSS") - resident_bytes("RssFile")
    inputs = [T.TensorType(a.dtype, [False] * a.ndim)() for a in arrays]
    f = gnomon.function(inputs, operation.expression(T, *inputs))
    result = f(*arrays)
    memory = resident_bytes("VmHWM") - resident_bytes("RssFile") - before
    values = fingerprint(result, operation.is_random)
    del result
    return {"seconds": seconds_per_call(partial(f, *arrays)), "values": values, "memory": memory}


def measure_peer(operation, arrays):
    peer = __import__(operation.peer)
    operands = arrays if peer is np else [peer.from_numpy(a) for a in arrays]
    call = partial(operation.expression, peer, *operands)
    values = fingerprint(call(), operation.is_random)
    return {"seconds": seconds_per_call(call), "values": values}


def measure(subjects, names, sizes):
    """What a child process reports: for each operation and size, a record from each subject."""
    records = {}
    for name in names:
        for size in sizes:
            arrays = OPERATIONS[name].data(np.random.default_rng(0), size)
            records[f"{name} {size}"] = {
                subject: (measure_peer if subject == "peer" else measure_gnomon)(
                    OPERATIONS[name], arrays
                )
                for subject in subjects
            }
    return records


def in_child(python, *job):
    command = [python, __file__, "--child", json.dumps(job)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(name, sizes, from_torch):
    """Print one operation's row, and give its least lead."""
    operation = OPERATIONS[name]
    subjects = ["gnomon", "peer"] if operation.peer == "numpy" else ["gnomon"]
    row, ours, leads = f"{name:18}{operation.peer:6}", [], []
    for size in sizes:
        key = f"{name} {size}"
        record = in_child(sys.executable, subjects, [name], [size])[key] | from_torch.get(key, {})
        mine, theirs = record["gnomon"], record["peer"]
        tolerance = 10 / math.sqrt(size) if operation.is_random else 1e-6
        np.testing.assert_allclose(mine["values"], theirs["values"], tolerance, err_msg=name)
        ours.append(mine)
        leads.append(theirs["seconds"] / mine["seconds"])
        row += f"{1e3 * mine['seconds']:10.3f}{1e3 * theirs['seconds']:10.3f}{leads[-1]:7.2f}"
    small, large = ours
    row += f"{large['seconds'] / small['seconds']:8.1f}"
    row += f"{small['memory'] / 1e6:8.1f}{large['memory'] / 1e6:8.1f}"
    row += f"{large['memory'] / max(small['memory'], 1):7.1f}"
    print(row + ("   SLOWER" if min(leads) < 1 else ""), flush=True)
    return min(leads)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-o", "--operations", nargs="+", default=[""], metavar="PREFIX")
    parser.add_argument("--size", type=int, default=BASE_SIZE, help="elements at the base size")
    parser.add_argument("--torch", metavar="PYTHON", help="a Python that has PyTorch")
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(*options.child)))
        return 0
    if options.size < 1000:
        parser.error("the size must be at least 1000")
    for prefix in options.operations:
        if not any(name.startswith(prefix) for name in OPERATIONS):
            parser.error(f"{prefix} starts none of {', '.join(OPERATIONS)}")

    sizes = [options.size, 10 * options.size]
    names = [name for name in OPERATIONS if name.startswith(tuple(options.operations))]
    need_torch = [name for name in names if OPERATIONS[name].peer == "torch"]
    from_torch = {}
    if need_torch and options.torch:
        from_torch = in_child(options.torch, ["peer"], need_torch, sizes)
    elif need_torch:
        print(f"Left out, for want of --torch: {', '.join(need_torch)}")
        names = [name for name in names if name not in need_torch]

    titles = "".join(f"{f'ms, {size:,} elements':>27}" for size in sizes)
    print(f"{'':24}{titles}{'time':>8}{'peak memory, MB':>23}")
    columns = f"{'gnomon':>10}{'peer':>10}{'lead':>7}"
    print(f"{'':18}{'peer':6}{columns * 2}{'grows':>8}{'base':>8}{'x10':>8}{'grows':>7}")
    leads = [compare(name, sizes, from_torch) for name in names]
    return 0 if all(lead >= 1 for lead in leads) else 1


if __name__ == "__main__":
    sys.exit(main())
