"""The first pass of an ingest, for sources whose words or order are known only at their end.

Tasks leave what they have parsed in scratch files, from which the segments are then written.
"""

import sys

import pyarrow as pa

if sys.platform == "linux":
    import resource

    # Arrow's own allocator reserves 1 GB of addresses, which a job under `ulimit -v` needs.
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        pa.set_memory_pool(pa.system_memory_pool())
