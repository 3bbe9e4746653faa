"""Small translation memories, with a unit to a line from line 4 on. Texts go in as XML."""


def unit(**texts):
    return "<tu>" + "".join(f'<tuv xml:lang="{c}"><seg>{t}</seg></tuv>' for c, t in texts.items()) + "</tu>"


def memory(*units, source="*all*"):
    start = f'<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4"><header srclang="{source}"/>\n<body>'
    return "\n".join([start, *units, "</body></tmx>\n"])
