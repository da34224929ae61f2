"""Seeded ways to spoil bytes and JSON, and the rule that every parser is held to."""

import copy
import re
import time
import traceback
from collections import Counter

from dermpi.errors import DermpiError

MOST_SECONDS = 5  # of this thread's processor time, which a busy machine does not lengthen
NESTED = b"[" * 100_000
ODD_TEXTS = [
    *("", " ", "0", "-1", "1.5", "1e999", "nan", "inf", "9" * 20, "9" * 5000, "²", "٣", "true", "x" * 20_000),
    *("\0", "a\r\nb: c", "\u202e", "\U0001f600", "../..", "/", "%s%(x)s{0}", "'\"", "\\", "=1+1", "{{7*7}}"),
    *("0001-01-01", "9999-12-31", "2024-02-30", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59"),
]
ODD_VALUES = [
    *(None, True, 0, -1, 1, 2, 255, 2**31, 2**63, -(2**63), 10**400, 0.0, -0.5, 1e-320, 1e39, 1e308),
    *([], [[]], [None], [0, 0], {}, {"": None}, *ODD_TEXTS),
]
_ODD_BYTES = [
    b"\0",
    b"\xff",
    b"\xff" * 4,
    b"\x7f\xff\xff\xff",
    bytes(4),
    b'"',
    b"\n",
    b",",
    b"\xc3",
    b"e99",
    NESTED,
]


def spoiled(data, chance, within=None):
    """One to three flips, insertions, cuts or repeats, in the first `within` bytes."""
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 2, 3))):
        at = chance.randrange(min(within or len(data), len(data)) + 1)
        span, odd = chance.choice((1, 2, 4, 30)), chance.choice(_ODD_BYTES)
        match chance.randrange(7):
            case 0 | 1:
                data[at : at + 1] = bytes(each ^ 1 << chance.randrange(8) for each in data[at : at + 1])
            case 2:
                data[at : at + len(odd)] = odd
            case 3:
                data[at:at] = odd
            case 4:
                del data[at : at + span]
            case 5:
                data[at:at] = data[at : at + span] * chance.choice((1, 50))
            case 6:
                del data[at:]
    return bytes(data)


def twisted(value, chance):
    """A copy of decoded JSON in which one part, at any depth, is odd, missing, repeated or a sibling's."""
    root = parent = [copy.deepcopy(value)]
    key = 0
    while (
        isinstance(child := parent[key], dict | list) and child and (parent is root or chance.random() < 0.9)
    ):
        parent, key = child, chance.choice([*child] if isinstance(child, dict) else range(len(child)))
    way = chance.randrange(8)
    if way == 0 and parent is not root:
        del parent[key]
    elif way == 1:
        parent[key] = copy.deepcopy(chance.choice([*parent.values()] if isinstance(parent, dict) else parent))
    elif way < 5 and type(child) in (int, float):
        numbers = [each for each in ODD_VALUES if type(each) in (int, type(child))]
        parent[key] = chance.choice([child + 1, child - 1, -child, 2 * child, *numbers])
    elif way < 5 and isinstance(child, list):
        parent[key] = chance.choice([child[:-1], child * 2, child[::-1]])
    else:
        parent[key] = chance.choice(ODD_TEXTS if way < 5 else ODD_VALUES)
    return root[0]


def hold_to_the_rule(read, inputs):
    """Each input gives a result or one line, quickly. `read` itself asserts that a result is right."""
    outcomes, faults = Counter(), {}
    for number, each in enumerate(inputs):
        started = time.thread_time()
        try:
            read(each)
            outcomes["read"] += 1
        except DermpiError as error:
            outcomes["refused"] += 1
            if not re.fullmatch(r"[^\r\n]{10,700}", str(error)):
                faults.setdefault(
                    f"Not one line: {str(error)[:30]!r}", f"input {number}: {str(error)[-150:]!r}"
                )
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = ([frame for frame in frames if "/dermpi/" in frame.filename] or frames)[-1]
            faults.setdefault(f"{place.filename}:{place.lineno}", f"input {number}: {error!r:.300}")
        if time.thread_time() - started > MOST_SECONDS and number:  # the first may compile
            faults.setdefault("Slow", f"input {number}")
    assert not faults, "\n".join(f"{place}: {detail}" for place, detail in faults.items())
    assert outcomes["refused"], "nothing was spoiled"
    return outcomes
