"""`warm.py CONTENDER quick|thorough PICTURE...` prints the median seconds from a file to its ages, once loaded."""

import statistics
import sys
import time
from importlib import import_module

estimate = import_module(sys.argv[1]).load(thorough=sys.argv[2] == "thorough")
estimate(sys.argv[3])
seconds = []
for path in sys.argv[3:]:
    start = time.perf_counter()
    estimate(path)
    seconds.append(time.perf_counter() - start)
print(statistics.median(seconds))
