import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dermpi.errors import DermpiError
from dermpi.packs import format
from dermpi.packs.file import receive_file
from dermpi.packs.format import Head, PackError
from dermpi.packs.library import Library
from dermpi.packs.receiving import Receiver
from tests.fixtures.packs import Press, bytes_in

TINY = b"a picture is not parsed on receipt"


class Device:
    """It has pack 1, and is offered packs 1 to 3, of which the last withdraws one of its cases."""

    def __init__(self, folder, atlas):
        (folder / "atlas").symlink_to(atlas.path)
        self.library, self.path = Library(folder / "atlas"), folder / "offered.dermpack"
        self.press = Press().publish(0, 1, jpeg=TINY)
        self.offer(self.press.file())
        self.whole = self.press.publish(2, 3, jpeg=TINY).publish(withdraw=[0, 3]).file()
        self.before = bytes_in(self.library.folder)

    def offer(self, data):
        self.path.write_bytes(data)
        receive_file(self.path, Receiver(self.library, self.press.public))

    def refuses(self, data, words="[Pp]ack"):
        with pytest.raises(DermpiError, match=words) as refusal:
            self.offer(data)
        assert "\n" not in str(refusal.value)
        assert bytes_in(self.library.folder) == self.before


@pytest.fixture(scope="module")
def device(tmp_path_factory, small_atlas):
    return Device(tmp_path_factory.mktemp("device"), small_atlas)


def test_the_whole_file_is_taken(tmp_path, small_atlas):
    device = Device(tmp_path, small_atlas)
    for _ in range(2):
        device.offer(device.whole)
        assert device.library.present() == {device.press.digests[1], device.press.digests[2]}
    device.before = bytes_in(device.library.folder)
    device.refuses(device.press.file(until=2), "Pack 2 is older than pack 3")


def test_every_byte_counts(device):
    for place, byte in enumerate(whole := device.whole):
        device.refuses(whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :])
        device.refuses(whole[:place])


@settings(max_examples=300)
@given(st.data())
def test_no_rearranged_file_is_taken(device, data):
    whole = device.whole
    a, b, c = sorted(data.draw(st.lists(st.integers(0, len(whole)), min_size=3, max_size=3)))
    middle = data.draw(
        st.sampled_from([whole[b:c] + whole[a:b], whole[b:c], whole[a:b] + whole[a:c]])
        | st.binary(max_size=40).map(lambda extra: whole[a:b] + extra + whole[b:c])
    )
    if (altered := whole[:a] + middle + whole[c:]) != whole:
        device.refuses(altered)


def test_genuine_packs_in_the_wrong_order_or_company_are_refused(device):
    press, rival = Press(), Press().publish(8, jpeg=TINY).publish(9, jpeg=TINY)
    first, second, third = device.press.heads
    press.items = device.press.items | rival.items
    for heads, words in (
        ([first, third, second], "out of order"),
        ([first, third], "out of order"),
        ([third], "needs pack 2 first"),
        ([first, rival.heads[1]], "does not follow"),
        ([rival.heads[1]], "does not follow"),
        (rival.heads, "not the pack 1 that this device has"),
    ):
        press.heads = heads
        device.refuses(press.file(), words)
    device.refuses(Press(seed=2).publish(0, jpeg=TINY).file(), "another key")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"version": 2, "shape": "new"}', "newer dermpi"),
        (b"[" * 100_000, "cannot be read"),
        (b'{"version": 1, "number": 0}', "cannot be read"),
        (b'{"version": 1, "number": 1, "added": {"../../ledger.json": 5}}', "cannot be read"),
        (msgspec.json.encode(Head(number=1, added={"a" * 64: format.MOST_ITEM_BYTES + 1})), "cannot be read"),
        (b" " * format.MOST_HEAD_BYTES, "larger than"),
    ],
    ids=["newer", "nested", "zero", "path", "large item", "large head"],
)
def test_a_signature_excuses_nothing(press, body, words):
    with pytest.raises(PackError, match=words):
        format.read_head(format.sign(body, press.key), press.public)


def test_the_largest_head_is_within_the_limit(press):
    names = [f"{number:064x}" for number in range(format.MOST_WITHDRAWN)]
    added = dict.fromkeys(names[: format.MOST_ADDED], format.MOST_ITEM_BYTES)
    head = Head(number=10**6, previous=names[0], added=added, withdrawn=names)
    assert format.read_head(format.sign(msgspec.json.encode(head), press.key), press.public) == head
