import itertools

import pytest

from stepwell.backends.gpu.pool import SLACK_BYTES, Pool, size_class


def make_pool(capacity):
    sizes, handles = {}, itertools.count()

    def create(size):
        if sum(sizes.values()) + size > capacity:
            raise MemoryError
        sizes[handle := next(handles)] = size
        return handle

    return Pool(create, lambda dead: [sizes.pop(handle) for handle in dead])


@pytest.mark.parametrize("nbytes", [0, 1, 256, 257, 4097, 10**6, 2**30, 2**30 + 1])
def test_a_size_class_fits_and_wastes_little(nbytes):
    size = size_class(nbytes)
    assert size % 256 == 0
    assert max(nbytes, 1) <= size <= max(nbytes + 256, nbytes * 9 / 8)


def test_handles_come_back_in_one_order_however_they_died():
    pool = make_pool(1024)
    blocks = pool.take([256] * 3)
    del blocks[1], blocks[1], blocks[0]
    assert pool.used_bytes == 0
    assert [block.handle for block in pool.take([256] * 3)] == [0, 1, 2]


def test_idle_memory_is_given_up_before_running_out():
    pool = make_pool(1024)
    pool.take([512, 512])
    kept = pool.take([768])
    with pytest.raises(
        MemoryError, match="cannot allocate 512 bytes on the device, with 768 in use"
    ):
        pool.take([512])
    assert pool.reserved_bytes == 768 * len(kept)


def test_ever_new_sizes_do_not_pile_up():
    pool = make_pool(2**60)
    for megabytes in range(1, 200):
        pool.take([megabytes << 20])
        assert pool.reserved_bytes <= 2 * (megabytes << 20) + SLACK_BYTES
