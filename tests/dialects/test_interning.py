import gc
import pickle
import weakref

from stepwell.dialects import types
from stepwell.dialects.interning import RECENT


def test_a_type_is_unique_while_it_is_used_and_is_then_forgotten():
    kept, attribute = types.tensor([987, 1], types.F32), types.tensor([987, 2], types.F32).attribute
    dropped = weakref.ref(types.tensor([987, 3], types.F32))
    for size in range(RECENT):
        types.buffer(size, types.U16)
    gc.collect()
    assert types.tensor([987, 1], types.F32) is kept is pickle.loads(pickle.dumps(kept))
    assert types.tensor([987, 2], types.F32) is types.decode(attribute)
    assert dropped() is None
