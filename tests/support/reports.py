"""Reads what `vqa-cl report` wrote."""

import csv
from html.parser import HTMLParser

from vqa_cl.cli import main


def rows(folder, table, **wanted):
    with (folder / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        found = [row for row in csv.DictReader(file) if row["table"] == table]
    return [row for row in found if wanted.items() <= row.items()]


def reported(*folders):
    assert main(["report", *map(str, folders)]) == 0
    return folders[0]


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            self.pictures[dict(attrs)["alt"]] = dict(attrs)["src"]

    def handle_data(self, data):
        self.text += data
