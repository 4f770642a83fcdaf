"""The benchmark of whole rows runs, on its smallest table."""

import pytest

from benchmarks import tables


@pytest.mark.usefixtures("shared_data")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_ours_and_the_peers_all_beat_the_commonest_class(capsys):
    tables.main(["--only", "quality", "--tables", "German credit", "--components", "500"])
    [row] = [line for line in capsys.readouterr().out.splitlines() if "German credit" in line]
    commonest = 100 * (tables.PROBLEMS["German credit"]().test["label"] == 1).mean()
    assert min(map(float, row.split("|")[3:6])) > commonest
