"""Names as reports spell them."""

import re

_TEST_MODULE = re.compile(r"test_?\w*|\w+_tests?")


def split_dotted(classname: str) -> tuple[list[str], list[str]]:
    """Split `a.b.test_x.Cls` into module parts and classes. Only letter case tells them apart."""
    parts = [part for part in classname.split(".") if part]
    end = len(parts)
    while end and parts[end - 1].lstrip("_")[:1].isupper():
        end -= 1
    if (
        end == len(parts) > 1
        and not _TEST_MODULE.fullmatch(parts[-1])
        and parts[-2].startswith("test_")
    ):
        end -= 1  # a class in lower case
    return [] if parts[:end] == ["__main__"] else parts[:end], parts[end:]


def id_from_dotted(classname: str, name: str) -> str:
    """Return the likeliest id. With no class name, `name` is a module that failed to import."""
    if not classname and "." in name.partition("[")[0]:
        return name if name.endswith(".py") else name.replace(".", "/") + ".py"
    modules, classes = split_dotted(classname)
    return "::".join(filter(None, ["/".join(modules) + ".py" if modules else "", *classes, name]))
