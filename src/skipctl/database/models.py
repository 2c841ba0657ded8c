"""Format version 1, as pydantic models. schema/ is generated from them."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from skipctl.database import fields
from skipctl.database.fields import Filled, Many, Some, Text, Value, Variable
from skipctl.machine import drivers


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


def _by_scale(value: Any, info: ValidationInfo, *, ranges: bool) -> dict[str, list[str]]:
    """Read `driver`: a mapping by scale, or bare texts whose spelling shows theirs."""
    backends = fields.vocabulary(info).table.backends
    entries = value.items() if isinstance(fields.not_empty(value), dict) else [(None, value)]
    result: dict[str, list[str]] = {}
    for word, texts in entries:
        for text in fields.as_list(fields.not_empty(texts)):
            if not isinstance(text, str):
                raise ValueError("write it like {level-zero: '>=1.6.33276+22, <1.6.34666'}")
            if word is not None:
                scale = drivers.canonical_scale(word, backends)
            else:
                scale = drivers.scale_of_range(text) if ranges else drivers.guess_scale(text)
            (drivers.parse_range if ranges else drivers.parse_version)(scale, text)
            result.setdefault(scale, []).append(text)
    return result


def _ranges(value: Any, info: ValidationInfo) -> dict[str, list[str]]:
    return _by_scale(value, info, ranges=True)


def _versions(value: Any, info: ValidationInfo) -> dict[str, str]:
    versions = _by_scale(value, info, ranges=False)
    if any(len(texts) > 1 for texts in versions.values()):
        raise ValueError("a target has one driver version on each scale")
    return {scale: texts[0] for scale, texts in versions.items()}


_TEXTS: list[dict[str, Any]] = [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]
_DRIVER_SCHEMA = WithJsonSchema(
    {"anyOf": [*_TEXTS, {"type": "object", "additionalProperties": {"anyOf": _TEXTS}}]}
)
DriverRanges = Annotated[dict[str, list[str]], BeforeValidator(_ranges), _DRIVER_SCHEMA]
DriverVersions = Annotated[dict[str, str], BeforeValidator(_versions), _DRIVER_SCHEMA]
Section = Annotated[fields.T, BeforeValidator(lambda value: {} if value is None else value)]


class When(Model):
    """Machines. All keys must hold; a key holds if any of its values does."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1})

    platform: Some[fields.PlatformWord] = Field(
        [], description="A GPU, alias, family, backend, quoted PCI id, or cpu."
    )
    os: Some[fields.System] = []
    driver: DriverRanges = Field({}, description="Version ranges, by scale.")
    packages: Filled[dict[fields.PackageName, Some[fields.PackageRange]]] = Field(
        {}, description="Version ranges of installed packages, or of python."
    )
    fp64: fields.Boolean = Field(False, description="Whether double precision is native.")
    tags: Some[fields.Tag] = Field([], description="Words declared in skipctl.yaml.")
    env: Filled[dict[Variable, Some[Value]]] = Field({}, description="Variables, read at start-up.")


class Unless(When):
    """Machines, or tests on machines, that the rule leaves alone."""

    tests: Some[fields.SelectorText] = Field([], description="Exempt only these tests.")


class RuleModel(Model):
    """What happens to which tests on which machines."""

    model_config = ConfigDict(title="Rule")

    action: fields.Action
    error: Some[fields.Signature] = Field(
        [], description="A part of 'Type: message', or 're:' and a pattern."
    )
    when: Some[Filled[When]] = []
    unless: Some[Filled[Unless]] = []
    files: Some[fields.FileText] = Field([], description="The test must be in one of these.")
    tests: Some[fields.SelectorText] = Field(description="Ids, names, globs, or 're:' patterns.")
    dtypes: Some[fields.Dtype] = Field([], description="The test must run with one of these.")
    params: Filled[dict[str, Some[Value]]] = Field({}, description="pytest parameters, as text.")
    env: Filled[dict[Variable, Value]] = Field({}, description="A workaround's variables.")
    intermittent: fields.Boolean = Field(False, description="The skipped tests sometimes pass.")

    @model_validator(mode="after")
    def _fits_its_action(self) -> RuleModel:
        if self.action == "workaround" and not self.env:
            raise ValueError("a workaround needs `env: {NAME: value}`")
        if self.env and self.action != "workaround":
            raise ValueError(
                "`env` sets variables, and only a workaround does; to test one, use `when`"
            )
        if self.intermittent and self.action == "xfail":
            raise ValueError("`intermittent` is for skip rules; use `action: flaky`")
        return self


class IssueModel(Model):
    """One known issue."""

    model_config = ConfigDict(title="skipctl known issue")

    version: fields.Version
    title: Text
    links: Many[Text] = Field([], description="GitHub or Jira tickets, or any other URL.")
    kind: fields.Kind = "bug"
    owner: Text | None = None
    opened: fields.Date | None = None
    expires: fields.Date | None = Field(None, description="After it, lint reports the issue.")
    notes: Value | None = None
    rules: Many[Filled[RuleModel]] = []


class Target(Model):
    """A machine that CI has. What it omits is unknown, except tags and env, which are empty."""

    platform: fields.PlatformWord | None = None
    os: fields.System | None = None
    driver: DriverVersions = {}
    packages: Section[dict[fields.PackageName, fields.PackageVersion]] = {}
    fp64: fields.Boolean | None = None
    tags: Many[fields.Tag] = []
    env: Section[dict[Variable, Value]] = {}


class PlatformModel(Model):
    """Hardware that the built-in table lacks, or more ids for a platform that it has."""

    model_config = ConfigDict(title="Platform")

    pci_ids: Many[fields.PciId] = []
    backend: fields.NewWord | None = None
    family: fields.NewWord | None = None
    aliases: Many[Text] = []
    fp64: fields.Boolean | None = None


class Command(Model):
    """How to run work that is not pytest."""

    tests: Some[fields.SelectorText] = Field(description="The ids that this command runs.")
    run: Annotated[list[Value], Field(min_length=1)] = Field(
        description="Arguments, with {id}, {path}, {suite}, {mode}, {name} and {params} filled in."
    )
    pass_output: Some[fields.Signature] = Field(
        [], description="If given, a pass must also print one of these."
    )


class VerifySettings(Model):
    paths: Many[Text] = Field([], description="The suite, from the database's parent folder.")
    cwd: Text | None = Field(None, description="Where tests run, if not in that folder itself.")
    pytest_args: Many[Value] = []
    env: Section[dict[Variable, Value]] = {}
    repeat: int = Field(3, ge=1, le=10_000)
    flaky_repeat: int = Field(20, ge=1, le=10_000)
    timeout: float = Field(600, gt=0, le=1e6, description="Seconds for one test.")
    import_timeout: float | None = Field(
        None, gt=0, le=1e6, description="Seconds to import one file; by default `timeout`, or 15."
    )
    health_check: Many[Value] = Field([], description="A command that exits 0 if the GPU works.")
    commands: Many[Command] = []


class PruneSettings(Model):
    max_age_days: float = Field(30, gt=0, le=1e5, description="Older evidence is set aside.")


class LintSettings(Model):
    ignore: Many[Text] = Field([], description="Names of findings to leave out.")
    max_tests_per_selector: int = Field(200, ge=1)


class Words(Model):
    """The part of the configuration that the rest is checked against."""

    model_config = ConfigDict(extra="ignore")

    version: fields.Version = fields.FORMAT_VERSION
    tags: Many[fields.NewWord] = []
    platforms: Section[dict[fields.NewWord, Section[PlatformModel]]] = {}


class Config(Words):
    """skipctl.yaml. It never holds a token, nor an address that a token is sent to."""

    model_config = ConfigDict(extra="forbid", title="skipctl configuration")

    targets: Section[dict[str, Filled[Target]]] = {}
    verify: Section[VerifySettings] = Field(default_factory=VerifySettings)
    prune: Section[PruneSettings] = Field(default_factory=PruneSettings)
    lint: Section[LintSettings] = Field(default_factory=LintSettings)


# The model of the mappings below each key, to name the nearest right key in an error.
MODEL_BELOW: dict[str, type[Model]] = {
    "rules": RuleModel,
    "when": When,
    "unless": Unless,
    "targets": Target,
    "platforms": PlatformModel,
    "verify": VerifySettings,
    "commands": Command,
    "prune": PruneSettings,
    "lint": LintSettings,
}
