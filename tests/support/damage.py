"""Seeded damage to sample inputs. FUZZ_SCALE multiplies the rounds."""

import json
import os
import random

SCALE = int(os.environ.get("FUZZ_SCALE", 1))
PIECES = [
    *"[]{}()*:;#@%$`'\"\\/,.|&!<>=-~ \t\r\n\0\x1b\u00a0\u00b2\u00e9\u0663\u2028",
    "::",
    "re:",
    "null",
    "-1",
    "9" * 30,
    "0x",
    "\\ud800",
    "[]",
    "{}",
    ".py",
    "../",
]
WRONG_VALUES = [None, -1, 10**30, float("nan"), "", "\ud800", [], {}, [None], {"a": 1}, True]


def rounds(seed, number):
    """Yield one source of chance, as often as the test is to try."""
    chance = random.Random(seed)
    for _ in range(number * SCALE):
        yield chance


def damaged(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice([0, 0, 1, 3, 12])
        text = text[:start] + chance.choice([*PIECES, "", "", text[end : end + 20]]) + text[end:]
    return text


def reordered(text, chance):
    lines = text.split("\n")
    for _ in range(chance.randint(1, 4)):
        place = chance.randrange(len(lines))
        lines[place : place + chance.randint(0, 3)] = [chance.choice(text.split("\n"))]
    return "\n".join(lines)


def damaged_json(text, chance):
    """Valid JSON with one wrong or missing value gets further than broken JSON."""
    holder = data = json.loads(text)
    while True:
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if isinstance(holder[key], (dict, list)) and holder[key] and chance.random() < 0.8:
            holder = holder[key]
            continue
        holder[key] = chance.choice(
            [chance.choice(WRONG_VALUES), damaged(str(holder[key]), chance)]
        )
        if chance.random() < 0.1:
            del holder[key]
        return json.dumps(data)


def variants_of(text, number, *, is_json=False):
    for chance in rounds(text, number):
        if chance.random() < 0.8:
            yield (damaged_json if is_json else damaged)(text, chance)
        else:
            yield (damaged if is_json else reordered)(text, chance)
