"""Reading the HTML pages that cbir writes."""

import base64
import io
from html.parser import HTMLParser

from PIL import Image


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data.strip())

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def images(self):
        return [Image.open(io.BytesIO(base64.b64decode(img["src"].split(",")[1]))) for img in self.all("img")]
