"""The corpus of incidents in every setup that `make test` leaves out."""

import pytest

from diagnosis.corpus import ALL_CASES, QUICK_CASES, incident, label, side_by_side, try_case

CASES = [case for case in ALL_CASES if case not in QUICK_CASES]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return side_by_side(try_case, tmp_path_factory.mktemp("corpus"), CASES, width=36)


@pytest.mark.parametrize("case", CASES, ids=label)
def test_the_diagnosis_is_right(outcomes, case):
    assert not outcomes[case].result(), outcomes[case].result()


def test_light_mode_names_a_leak_that_hardly_moves_the_balance(tmp_path):
    with incident(tmp_path, "leak-beside-table", "glibc", "light") as watch:
        said = watch.until(lambda reading: "record_request" in reading["finding"], 1, timeout=300)
    assert "record_request" in said["finding"]
