"""Reading a page as the server sends it."""

import re
from html import unescape


def visible(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())
