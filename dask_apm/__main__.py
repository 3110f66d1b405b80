"""``python -m dask_apm``."""

import sys

from dask_apm.cli import main

sys.exit(main())
