"""Finding a place for temporary files that the driver and every worker can reach."""

import tempfile

from dask_apm.engine.runner import Runner
from dask_apm.errors import StoreError
from dask_apm.storage.location import Location
from dask_apm.storage.versions import make_group


def require_shared(location: Location, runner: Runner) -> None:
    if not runner.everywhere(location.exists):
        raise StoreError(
            f"a worker cannot see {location}; use a path or URL that all of them share"
        )


def temporary_place(runner: Runner, work_dir: Location | None, corpus: Location | None) -> Location:
    """Inside `work_dir`; else the system's temporary folder; else beside the corpus."""
    if work_dir is not None:
        place = work_dir.temporary()
        make_group(place)
        require_shared(place, runner)
        return place.anchored()
    for parent in [Location.of(tempfile.gettempdir()), *([corpus.parent] if corpus else [])]:
        try:
            return temporary_place(runner, parent, None)
        except StoreError:
            continue
    raise StoreError(
        "found no folder for temporary files that can be written and that every worker sees; "
        "name one with the work_dir option"
    )
