import csv

import pytest

from skipctl.machine.drivers import guess_scale, parse_version
from tests.support.memory import TABLE, machine
from tests.support.project import shared_data


def test_every_known_pci_id():
    with shared_data("intel-gpu-ids.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert rows
    for row in rows:
        found = machine(row["pci_id"])
        assert (found.platform, found.fp64) == (row["platform"], row["native_fp64"] == "yes")
        assert found.is_platform(row["family"])
        assert found.is_platform(TABLE.by_ip_version(row["ip_version"]))


@pytest.mark.parametrize(
    ("word", "platform"),
    [
        ("Intel(R) Data Center GPU Max 1100", "pvc"),
        ("Arc Pro A60", "dg2"),
        ("Intel Arc B390 GPU", "ptl"),
        ("LUNAR_LAKE", "lnl"),
        ("0xBDA", "pvc"),
        ("sm_90a", "sm90"),
        ("NVIDIA H100", "sm90"),
        ("gfx1100", "gfx1100"),
    ],
)
def test_aliases(word, platform):
    assert machine(word).platform == platform


@pytest.mark.parametrize(
    ("text", "scale", "version"),
    [
        ("1.6.33276+22", "level-zero", (33276, 22)),
        ("25.13.33276.22", "level-zero", (33276, 22)),
        ("25.18.33578.6-1146~24.04", "level-zero", (33578, 6)),
        ("23.43.027642", "level-zero", (27642,)),
        ("1.3.26241.33-647~22.04", "level-zero", (26241, 33)),
        ("38646.6", "level-zero", (38646, 6)),
        ("32.0.101.6314", "windows", (101, 6314)),
        ("101.6314", "windows", (101, 6314)),
        ("550.54.15-0ubuntu1", "nvidia", (550, 54, 15)),
    ],
)
def test_driver_spellings(text, scale, version):
    assert guess_scale(text) == scale
    assert parse_version(scale, text) == version


@pytest.mark.parametrize("text", ["803.61", "2523.40", "26.18", "1.24.2", "1.6", "latest"])
def test_numbers_that_are_no_driver_version(text):
    with pytest.raises(ValueError, match="does not show a driver scale"):
        guess_scale(text)
