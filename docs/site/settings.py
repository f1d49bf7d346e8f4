"""The reference of settings, from the classes that validate them."""

import inspect
import json
from collections.abc import Collection, Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from docs.site.markdown import code, description, table
from sigfactor.agents import AGENTS, AgentStudy
from sigfactor.agents.learning.inputs import INDICATORS
from sigfactor.combine import LastDays, Supervised
from sigfactor.factors import CHANNELS, PathSpec
from sigfactor.pipeline import Study
from sigfactor.pipeline.study.settings import COMBINERS, LEARNER_KINDS
from sigfactor.portfolio import Mandate
from sigfactor.portfolio.layouts.layout import FIELDS, Layout
from sigfactor.runtime.settings import Settings

_HEADINGS = ("Key", "Default", "Meaning")
_FROM_THE_SCHEDULE = ("refit_months", "min_history_months", "history_months")


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)


def _nested(annotation: Any) -> type[Settings] | None:
    """The class of the table that a key holds, if it holds one, whether or not that is optional."""
    if get_origin(annotation) in (dict, tuple):
        return None
    for candidate in (annotation, *get_args(annotation)):
        if inspect.isclass(candidate) and issubclass(candidate, Settings):
            return candidate
    return None


def _default(field: Any) -> str:
    if field.is_required():
        return "required"
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    if value in (None, [], {}):
        return ""
    written = _toml(value)
    return "" if "null" in written else f"`{written}`"


def _description(kind: type[Settings], key: str) -> str:
    """What a key means. A class that only changes the default keeps the words of its base."""
    for base in kind.__mro__:
        field = getattr(base, "model_fields", {}).get(key)
        if field is not None and field.description:
            return description(field.description, key)
    return description(None, f"The key {key} of {kind.__name__}")


def key_rows(kind: type[Settings], without: Collection[str] = ()) -> Iterator[tuple[str, str, str]]:
    """Each key of a `kind` of table, with its default and its meaning."""
    for key, field in kind.model_fields.items():
        if key in without:
            continue
        meaning = _description(kind, key)
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {code(_toml(choice) for choice in get_args(field.annotation))}."
        default = "" if _nested(field.annotation) else _default(field)
        if issubclass(kind, Supervised) and key in _FROM_THE_SCHEDULE:
            default = ""
            meaning += " By default they follow from `[schedule]`."
        yield f"`{key}`", default, meaning


def _section(heading: str, kind: type[Settings], without: Collection[str] = ()) -> str:
    summary = inspect.getdoc(kind).split("\n\n")[0]
    return "\n\n".join([heading, description(summary, kind.__name__), table(_HEADINGS, key_rows(kind, without))])


def _tables_of(kind: type[Settings]) -> dict[str, type[Settings]]:
    tables = {key: _nested(field.annotation) for key, field in kind.model_fields.items()}
    return {key: nested for key, nested in tables.items() if nested is not None}


def study_page() -> str:
    tables = _tables_of(Study)
    parts = ["## Top level", table(_HEADINGS, key_rows(Study, without=tables))]
    for key, kind in tables.items():
        if key not in COMBINERS:
            parts.append(_section(f"## `[{key}]`", kind))
    parts.append(_section("## `[portfolios.NAME]`", Mandate))
    parts += [
        "## `[models.NAME]`",
        f"A model's `kind` decides its other keys. Every study already has the models {code(COMBINERS)}, "
        "and a table such as `[rrl]` changes one of those. `[logsig.NAME]` takes the keys of the kind `logsig`.",
    ]
    for name, kind in LEARNER_KINDS.items():
        parts.append(_section(f"### `{name}`", kind))
    parts.append(_section("### Each of `paths`", PathSpec))
    parts.append(f"The `CHANNELS` are {code(CHANNELS)}.")
    parts.append(_section("### `last_days`", LastDays))
    return "\n\n".join(parts)


def _agent_classes() -> dict[type[Settings], list[str]]:
    """The names of the built-in agents, by their class."""
    names: dict[type[Settings], list[str]] = {}
    for name in AGENTS:
        names.setdefault(type(AGENTS[name]), []).append(name)
    return names


def agents_page() -> str:
    tables = _tables_of(AgentStudy)
    parts = ["## Top level", table(_HEADINGS, key_rows(AgentStudy, without=tables))]
    for key, kind in tables.items():
        parts.append(_section(f"## `[{key}]`", kind))
    parts += ["## `[settings.NAME]`", "Agents of one class share their keys. A named agent may have other defaults."]
    inner_tables: dict[type[Settings], str] = {}
    for kind, names in _agent_classes().items():
        parts += [_section(f"### {kind.__name__}", kind), f"Agents of this class: {code(names)}."]
        inner_tables |= {nested: key for key, nested in _tables_of(kind).items()}
    for kind, key in inner_tables.items():
        parts.append(_section(f"### An agent's `{key}`", kind))
    parts += ["## Names", f"The `AGENTS` are {code(AGENTS)}.", f"The `INDICATORS` are {code(INDICATORS)}."]
    return "\n\n".join(parts)


def layout_page() -> str:
    return "\n\n".join([table(_HEADINGS, key_rows(Layout)), f"The `FIELDS` are {code(FIELDS)}."])
