"""Prints the median seconds of `node_at` in any release. Arguments: a CT's path, and RAS points as JSON."""

import json
import statistics
import sys
import timeit
from functools import partial

import lesioncad

ct, points = lesioncad.read_ct(sys.argv[1]), json.loads(sys.argv[2])
lesioncad.node_at(ct, points[0])
print(statistics.median(min(timeit.repeat(partial(lesioncad.node_at, ct, ras), number=1, repeat=2)) for ras in points))
