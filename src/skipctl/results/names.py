"""Names as reports spell them."""

import re

_TEST_MODULE = re.compile(r"test_?\w*|\w+_tests?")
# JUnit drops `.py` from a file's name, and keeps any other suffix.
_OTHER_SUFFIX = re.compile(r"ya?ml|json|toml|txt|rst|md|ipynb|feature|mlir|cpp|cu")


def without_group(name: str) -> str:
    """Remove the `@group` that xdist's loadgroup appends. Parameters may hold an `@` too."""
    start = name.rfind("]") + 1 or name.rfind("::") + 1
    at = name.find("@", start)
    return name[:at] if at > 0 else name


def split_dotted(classname: str) -> tuple[list[str], list[str]]:
    """Split `a.b.test_x.Cls` into module parts and classes. Only letter case tells them apart."""
    parts = [part for part in classname.split(".") if part]
    end = len(parts)
    while end and parts[end - 1].lstrip("_")[:1].isupper():
        end -= 1
    if (
        end == len(parts) > 1
        and not _TEST_MODULE.fullmatch(parts[-1])
        and not _OTHER_SUFFIX.fullmatch(parts[-1])
        and parts[-2].startswith("test_")
    ):
        end -= 1  # a class in lower case
    return [] if parts[:end] == ["__main__"] else parts[:end], parts[end:]


def path_of(modules: list[str]) -> str:
    """Return the likeliest file for the module parts of a dotted name."""
    if len(modules) > 1 and _OTHER_SUFFIX.fullmatch(modules[-1]):
        return f"{'/'.join(modules[:-1])}.{modules[-1]}"
    return "/".join(modules) + ".py" if modules else ""


def id_from_dotted(classname: str, name: str) -> str:
    """Return the likeliest id. With no class name, `name` is a module that failed to import."""
    if not classname and "." in name.partition("[")[0]:
        return name if name.endswith(".py") else path_of(name.split("."))
    modules, classes = split_dotted(classname)
    return "::".join(filter(None, [path_of(modules), *classes, name]))
