import json

import numpy as np
import pytest
from helpers.models import with_shares

from dask_apm.cli import main


@pytest.mark.filterwarnings("always::UserWarning")
def test_compare(tmp_path, capsys):
    old, new = str(tmp_path / "old"), str(tmp_path / "new")
    with_shares(np.eye(3) + 0.1).save(old)
    with_shares(np.eye(3)[[1, 2, 0]] + 0.1).save(new)
    assert main(["compare", old, new]) == 0
    out, err = capsys.readouterr()
    assert (out[:13], err.count("\n"), "--match" in err) == ("Topics paired", 1, True)
    assert main(["compare", old, new, "--no-match"]) == 0
    out, err = capsys.readouterr()
    assert (out[:14], "do not correspond by number" in err) == ("Version 1 to 1", True)
    with_shares(np.eye(3) + np.array([0.1, 0.1, 0.5])).save(later := str(tmp_path / "later"))
    assert main(["compare", old, later, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rising_words"] == ["w2"]
    assert main(["compare", old, new, "--match", "--json"]) == 0
    out, err = capsys.readouterr()
    assert ([topic["old_topic"] for topic in json.loads(out)["topics"]], err) == ([1, 2, 0], "")
