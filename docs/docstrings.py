"""Has the site show a docstring's parameters as they are written.

Griffe gives each name in a line such as `alpha, method` an entry of its own, with the type and the
default of the first. The signature has the true defaults, so the section becomes a plain list.
"""

import re

import griffe

SECTION = re.compile(r"^(Parameters|Attributes)\n-+\n(.*?)(?=^\w+\n-+$|\Z)", re.M | re.S)
ENTRY = re.compile(r"^([\w*]+(?:, [\w*]+)*)(?: : (.*))?$((?:\n +.*)*)", re.M)


def bullet(entry):
    names, kind, text = entry.groups()
    return f"- `{names}`" + (f" ({kind})" if kind else "") + (f":{text}" if text else "")


def as_list(section):
    return f"**{section[1]}:**\n\n{ENTRY.sub(bullet, section[2])}"


class AsWritten(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = SECTION.sub(as_list, obj.docstring.value)

    def on_attribute_instance(self, *, attr, **_):
        if "class-attribute" not in attr.labels or isinstance(attr.value, griffe.ExprCall):
            attr.value = None  # the expression that `__init__` assigns is no use to a reader
