import gc
from importlib import import_module

import pytest

from hwnas.support.loading import collection_paused


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_collector_is_as_it_was_after_an_import_even_a_failed_one(was_enabled, request):
    request.addfinalizer(gc.enable)
    (gc.enable if was_enabled else gc.disable)()
    with collection_paused():
        assert not gc.isenabled()
    assert gc.isenabled() == was_enabled
    with pytest.raises(ImportError), collection_paused():
        import_module("hwnas.absent")
    assert gc.isenabled() == was_enabled
