"""Usage: hostile_names.py NAME LONG. Checks the outputs in this folder of a program whose path,
process and function all hold NAME, and which has another function called LONG."""
import csv
import json
import re
import sys
from pathlib import Path
from xml.etree.ElementTree import parse


def text_of(name: str) -> str:
    """Fails unless the file is UTF-8 with no control character but the ends of lines."""
    text = Path(name).read_bytes().decode()
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f]", text.replace("\r\n", "\n")), name
    return text


def main() -> None:
    name, long = sys.argv[1:]
    rows = json.loads(text_of("report.json"))["rows"]
    row = next(row for row in rows if row["symbol"] == name)
    assert row["image"].endswith("/" + name) and row["app"] == row["image"], row
    assert row["comm"].startswith("=cmd()") and row["comm"] in name, row
    assert any(row["symbol"] == long for row in rows)

    cells = list(csv.DictReader(text_of("report.csv").splitlines(), strict=True))
    assert len(cells) == len(rows)
    assert {"'" + name, long} <= {cell["symbol"] for cell in cells}
    assert not any(value.startswith("=") for cell in cells for value in cell.values())

    text_of("profile.xml")
    root = parse("profile.xml").getroot()
    assert {name, long} <= {symbol.get("name") for symbol in root.iter("sym")}
    assert row["image"] in {image.get("path") for image in root.iter("image")}
    assert row["comm"] in {process.get("name") for process in root.iter("process")}

    stacks = [line.rpartition(" ") for line in text_of("stacks.folded").splitlines()]
    assert {name, long} <= {frames.split(";")[-1] for frames, _, _ in stacks}
    assert sum(int(count) for _, _, count in stacks) == sum(row["samples"] for row in rows)

    for page in "page.html", "cluster.html":
        # A browser ends the element at the first closing tag, wherever that is.
        rest = text_of(page).partition('<script id="data" type="application/json">')[2]
        data = json.dumps(json.loads(rest.partition("</script")[0]))
        assert json.dumps(name) in data and json.dumps(long) in data

    features = json.loads(text_of("cluster.json"))["other_features"]
    assert {name, long} <= {feature["name"] for feature in features}
    head, member = csv.reader(text_of("cluster.csv").splitlines(), strict=True)
    assert {"'" + name, long} <= set(head) and "'" + row["comm"] in member
    assert row["comm"] in text_of("cluster.text")

    for output in "report.txt", "lines.txt", "list.txt":
        assert name in text_of(output), output
    assert row["image"] in {image["image"] for image in json.loads(text_of("list.json"))["images"]}


if __name__ == "__main__":
    main()
