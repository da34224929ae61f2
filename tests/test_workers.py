import itertools
import os

import pytest

from dermpi import workers
from dermpi.errors import DermpiError


@pytest.fixture(autouse=True)
def _two_eager_workers(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_STARTING", 2)
    monkeypatch.setattr(workers, "core_count", lambda: 2)


def test_results_come_in_order_from_other_processes_without_reading_far_ahead():
    endless = itertools.count()
    results = workers.in_workers(lambda number: (number * 2, os.getpid()), endless)
    doubles, processes = zip(*itertools.islice(results, 300), strict=True)
    results.close()
    assert doubles == tuple(range(0, 600, 2))
    assert os.getpid() not in processes[1:]
    assert next(endless) < 500


def test_threads_keep_the_order_hold_little_and_stop_at_a_failure():
    endless = itertools.count()
    results = workers.in_threads(lambda number: 100 // (50 - number), endless)
    assert list(itertools.islice(results, 50)) == [100 // (50 - number) for number in range(50)]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert next(endless) <= 53


def test_a_worker_that_dies_gives_a_clear_error():
    with pytest.raises(DermpiError, match="was killed"):
        list(workers.in_workers(lambda number: number and os._exit(1), range(20)))
