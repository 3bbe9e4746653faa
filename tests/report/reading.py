"""A report as a tree of elements."""

import json
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from pyarrow import fs

from sparkseq.report import render_report
from sparkseq.storage.location import Location


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "link"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def parse(html):
    parser = _Parser()
    parser.feed(html.strip())
    return parser.builder.close()


def page_of(root):
    return parse((root / "report.html").read_text("utf-8"))


def manifest_of(root):
    return json.loads((root / "manifest.json").read_text("utf-8"))


def render(root, manifest):
    return render_report(manifest, Location(fs.LocalFileSystem(), str(root), root.as_uri()))


def find(element, selector):
    """The elements below that match `name.class`, or a path of those with spaces between."""
    found = [element]
    for part in selector.split():
        name, *classes = part.split(".")
        found = [
            below
            for above in found
            for below in above.iter(name or None)
            if below is not above and set(classes) <= set(below.get("class", "").split())
        ]
    return found


def text(element):
    return "".join(element.itertext())


def texts(element, selector):
    return [text(found) for found in find(element, selector)]
