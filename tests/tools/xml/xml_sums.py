"""Exits 0 if every level of an exported profile is the sum of the level below it."""
import sys
from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element, parse


def total(elements: Iterable[Element], attribute: str) -> Counter[str]:
    sums: Counter[str] = Counter()
    for element in elements:
        for item in element.get(attribute, "").split():
            group, _, count = item.rpartition(":")
            assert int(count) > 0 or element.get(attribute) == "0", "zeros are left out"
            sums[group or "0"] += int(count)
    return +sums


def check(whole: Element, parts: list[Element]) -> None:
    for attribute in "nw":
        assert total([whole], attribute) == total(parts, attribute), whole.attrib


def check_citations(root: Element, wholes: str, key: str, path: str) -> None:
    """Elements at `path` cite a whole by `key`, and hold its parts or are one."""
    parts: dict[str, list[Element]] = {}
    for element in root.iterfind(path):
        own = [element] if "n" in element.attrib else list(element)
        parts.setdefault(element.attrib[key], []).extend(own)
    for whole in root.iter(wholes) if parts else []:
        check(whole, parts.get(whole.attrib["id"], []))


def main() -> None:
    root = parse(sys.argv[1]).getroot()
    samples = total(root.iter("image"), "n")
    assert samples.total() == int(root.attrib["selected"])
    assert set(samples) <= {group.get("id") for group in root.iter("class")}
    for element in root.iter():
        if "n" in element.attrib and len(element):
            check(element, list(element))
    check_citations(root, "image", "image", ".//in")
    check_citations(root, "sym", "sym", ".//s")
    check_citations(root, "sym", "sym", ".//d")
    check_citations(root, "thread", "thread", ".//d[@thread]")


if __name__ == "__main__":
    main()
