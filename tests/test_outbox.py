"""How fetch records are cut into parts."""

from cobnut.core.fetching.outbox import PART_BYTES, Outbox


def test_a_part_is_over_its_size_only_for_one_page_alone():
    outbox = Outbox()
    sizes = [10, PART_BYTES - 10, PART_BYTES - 1, 3 * PART_BYTES, 5, 5]
    for size in sizes:
        outbox.put({"size": size})
    parts = [[record["size"] for record in outbox.take(100, 0)[0]] for _ in range(4)]
    assert parts == [sizes[:2], sizes[2:3], sizes[3:4], sizes[4:]]
