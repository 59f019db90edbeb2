from hwnas.support.environment import environment


def test_a_worker_keeps_the_users_tuning_but_not_their_thread_count(monkeypatch):
    monkeypatch.setenv("GOMP_SPINCOUNT", "5")
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    variables = environment(threads=2)
    assert (variables["GOMP_SPINCOUNT"], variables["OMP_NUM_THREADS"]) == ("5", "2")
    assert variables["MALLOC_MMAP_THRESHOLD_"] == "1073741824"
