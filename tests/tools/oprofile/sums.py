"""Checks what OProfile's schema cannot say of the XML on stdin, and prints its samples.

Each line is `APP [TID] IMAGE SYMBOL [CLASS] SAMPLES`, with base names; with --arcs it is
`CALLER>CALLEE SAMPLES`, and with --total there is only the sum.
"""
import sys
from collections import Counter
from os.path import basename
from xml.etree.ElementTree import Element, parse

root = parse(sys.stdin.buffer).getroot()
names = {data.attrib["id"]: data.attrib["name"] for data in root.iter("symboldata")}
details = {table.attrib["id"]: list(table) for table in root.iter("symboldetails")}
classes = {each.attrib["name"] for each in root.iter("class")} or {""}
unclaimed = {(key, i) for key, table in details.items() for i in range(len(table))}
lines: list[tuple[str, int]] = []
calls: Counter[tuple[str, str]] = Counter()
returns: Counter[tuple[str, str]] = Counter()


def counts(*elements: Element) -> Counter[str]:
    total: Counter[str] = Counter()
    for element in elements:
        found = {n.get("class", ""): int(n.text or "") for n in element.findall("count")}
        assert len(found) == len(element.findall("count")) and set(found) <= classes
        assert all(found.values()) or element.tag in ("detaildata", "process", "thread")
        total += Counter(found)
    return total


def check_symbol(symbol: Element, where: list[str]) -> None:
    key, own = symbol.attrib["idref"], counts(symbol)
    if details and own:
        owned = range(int(symbol.attrib["detaillo"]), int(symbol.attrib["detailhi"]) + 1)
        assert counts(*(details[key][i] for i in owned)) == own
        for i in owned:
            unclaimed.remove((key, i))
    if symbol.find("callees") is not None:
        (itself,) = symbol.findall("callees//symbol[@self='true']")
        assert itself.attrib["idref"] == key and counts(itself) == own
        for peer in symbol.findall("callees//symbol"):
            if peer is not itself:
                calls[key, peer.attrib["idref"]] += sum(counts(peer).values())
        for peer in symbol.findall("callers//symbol"):
            returns[peer.attrib["idref"], key] += sum(counts(peer).values())
    for name, samples in own.items():
        lines.append((" ".join(where + [names[key]] + ([name] if name else [])), samples))


def check_image(image: Element, where: list[str]) -> None:
    assert counts(image) == counts(*image.findall("symbol"))
    for symbol in image.findall("symbol"):
        check_symbol(symbol, where + [basename(image.attrib["name"])])


for binary in root.findall("binary"):
    for image in [binary] + binary.findall("module"):
        check_image(image, [basename(binary.attrib["name"])])
for process in root.findall("process"):
    assert counts(process) == counts(*process.findall("thread"))
    for thread in process.findall("thread"):
        assert counts(thread) == counts(*thread.findall("module"))
        for image in thread.findall("module"):
            check_image(image, [basename(process.attrib["name"]), thread.attrib["tid"]])

assert len(names) == len(root.findall("symboltable/symboldata"))
assert {symbol.attrib["idref"] for symbol in root.iter("symbol")} == set(names) or not lines
assert not details or set(details) == set(names)
for table in details.values():
    assert [int(data.attrib["id"]) for data in table] == list(range(len(table)))
assert not any(counts(details[key][i]) for key, i in unclaimed)

if "--total" in sys.argv:
    print(sum(samples for _, samples in lines))
    sys.exit()
if "--arcs" in sys.argv:
    assert calls == returns
    lines = [(f"{names[a]}>{names[b]}", samples) for (a, b), samples in calls.items()]
print("|".join(sorted(f"{text} {samples}" for text, samples in lines)))
