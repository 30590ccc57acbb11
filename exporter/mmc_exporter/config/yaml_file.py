"""From a YAML file to typed settings, or to a message that names the line and never quotes a value."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin
from urllib.parse import quote

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mmc_exporter.config.section import Section
from mmc_exporter.errors import ExporterError

KeyPath = tuple[str, ...]
S = TypeVar("S", bound=Section)

_MAX_DEPTH = 5
_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
_PASSWORD_FOLLOWS = re.compile(r"://[^/@]*:$|[?&](ssl)?password=$")
_PLAIN_KEY = re.compile(r"\w[\w .-]{0,99}")


class YamlFile:
    """A file of settings. Scalars stay text until pydantic types them, so `no` is never false, nor `010` eight."""

    def __init__(self, path: Path, option: str) -> None:
        """`option` is the command-line option that names the file."""
        self.path, self._option = path, option
        self._lines: dict[KeyPath, int] = {}

    def load(self, top: type[S]) -> S:
        """The file's settings. Relative paths in it start at its folder."""
        root = self._parse()
        values = self._convert(root, (), top) if root else {}
        try:
            return top.model_validate(values, context={"folder": self.path.absolute().parent})
        except ValidationError as error:
            # A misspelt key also leaves the right one missing, and the spelling is the better news.
            first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise self.mistake(*_keys_and_problem(first, top))

    def mistake(self, keys: KeyPath, problem: str) -> ExporterError:
        """An error that names the file, the line and the setting."""
        line = next((self._lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self._lines), None)
        place = f"{self.path}, line {line}" if line else str(self.path)
        setting = ".".join(key if _PLAIN_KEY.fullmatch(key) else "…" for key in keys)
        return ExporterError(": ".join(filter(None, (place, setting, problem))) + ("" if problem[-1] == "?" else "."))

    def _parse(self) -> yaml.Node | None:
        try:
            return yaml.compose(self.path.read_bytes(), yaml.SafeLoader)
        except OSError as error:
            problem = f"{self.path}: {error.strerror}. Name the configuration file with {self._option}."
        except yaml.MarkedYAMLError as error:
            problem = self._syntax_problem(error)
        except (yaml.YAMLError, RecursionError):
            problem = f"{self.path}: this is not YAML text. Save it as UTF-8."
        raise ExporterError(problem)

    def _syntax_problem(self, error: yaml.MarkedYAMLError) -> str:
        # PyYAML's own text quotes the line, which may hold a password.
        tab = "'\\t'" in (error.problem or "")
        unclosed = not tab and any(word in (error.context or "") for word in ("scanning", "flow"))
        mark = (error.context_mark if unclosed else None) or error.problem_mark
        line = mark.line + 1 if mark else 1
        if tab:
            return f"{self.path}, line {line}: YAML allows no tabs here. Use spaces."
        return (
            f"{self.path}, line {line}: this is not valid YAML. Check the indentation and brackets, retype any pasted "
            "spaces, and put quotes around a value that starts with * or holds a colon, a # or ${NAME}."
        )

    def _convert(self, node: yaml.Node, keys: KeyPath, top: type[Section]) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else self._substitute(node.value, keys)
        if isinstance(node, yaml.SequenceNode):
            if get_origin(_type_at(top, keys)) is not list:
                raise self.mistake(keys, "this takes no list. Remove the dashes or square brackets")
            return [self._convert(item, (*keys, "…"), top) for item in node.value]
        return {key: value for key, value in self._entries(node, keys, len(keys), top).items() if value is not None}

    def _entries(self, node: yaml.Node, keys: KeyPath, depth: int, top: type[Section]) -> dict[str, Any]:
        if depth > _MAX_DEPTH or not isinstance(node, yaml.MappingNode):
            raise self.mistake(keys, "these keys are nested or merged in a way that no setting is")
        holder = _type_at(top, keys)
        unsupported = holder.unsupported if _is_section(holder) else {}
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if key_node.tag.endswith(":merge"):
                for base in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    merged = self._entries(base, keys, depth + 1, top) | merged
                continue
            key = key_node.value if isinstance(key_node, yaml.ScalarNode) else "…"
            here = (*keys, key)
            earlier, self._lines[here] = self._lines.get(here), key_node.start_mark.line + 1
            if key in own:
                raise self.mistake(here, f"this key is also on line {earlier}. Keep one")
            if key in unsupported:
                raise self.mistake(here, f"this key is not supported. {unsupported[key]}")
            own[key] = self._convert(value_node, here, top)
            # An empty setting takes its default. An empty entry, such as a user without a password, has none.
            if own[key] is None and not (_is_section(holder) and any(key in _keys(s) for s in _sections(top))):
                # `{api_key: abc,def}` makes a key of the secret's tail, so a key with no value goes unnamed.
                self._lines[(*keys, "…")] = self._lines[here]
                raise self.mistake((*keys, "…"), "a key here has no value. Give it one, or remove it")
        return merged | own

    def _substitute(self, text: str, keys: KeyPath) -> str:
        def replace(match: re.Match[str]) -> str:
            escaped, name = match.groups()
            if escaped:
                return match[0][1:]
            if not name.isidentifier():
                raise self.mistake(keys, "${…} takes the name of an environment variable, and nothing else")
            if name not in os.environ:
                raise self.mistake(keys, f"the environment variable {name} is not set")
            is_password = _PASSWORD_FOLLOWS.search(text[: match.start()]) and text[match.end() :][:1] in "@&"
            return quote(os.environ[name], safe="") if is_password else os.environ[name]

        return _VARIABLE.sub(replace, text)


def _keys_and_problem(detail: ErrorDetails, top: type[Section]) -> tuple[KeyPath, str]:
    keys = tuple(str(key) for key in detail["loc"] if key != "[key]")
    match detail["type"]:
        case "extra_forbidden":
            return keys, _suggest_key(keys, top)
        case "missing":
            return keys[:-1], f"{keys[-1]} is required. Add it"
        case "value_error":
            return keys, str(detail["ctx"]["error"])
        case "model_type" | "dict_type":
            return keys, "expected keys with values, such as `key: value`, with a space after the colon"
        case "too_short" | "string_too_short":
            return keys, "this must not be empty"
        case _:
            return keys, re.sub(r"^Input should be", "expected a value that is", detail["msg"].split(", unable")[0])


def _suggest_key(keys: KeyPath, top: type[Section]) -> str:
    section, typed = _type_at(top, keys[:-1]), keys[-1]
    for other in _sections(top):
        if other is not section and typed.lower() in _keys(other):
            return f"unknown key here. It belongs under {other.place}, so check its indentation"
    known = {key.lower(): key for key in _keys(section)}
    return f"unknown key. Did you mean {known[get_close_matches(typed.lower(), known, 1, 0)[0]]}?"


def _is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section)


def _keys(section: type[Section]) -> Mapping[str, Any]:
    """A section's keys as the file spells them, each with its type."""
    return {setting.alias or name: setting.annotation for name, setting in section.model_fields.items()}


def _type_at(top: type[Section], keys: KeyPath) -> Any:
    """The declared type of the setting that these keys lead to, or None if there is no such setting."""
    kind: Any = top
    for key in keys:
        kind = _keys(kind).get(key) if _is_section(kind) else get_args(kind)[1] if get_origin(kind) is dict else None
        if type(None) in get_args(kind):
            kind = get_args(kind)[0]
    return kind


def _sections(kind: Any) -> Iterator[type[Section]]:
    """Every section that a setting of this type can hold, from the top down."""
    if _is_section(kind):
        yield kind
    for inner in _keys(kind).values() if _is_section(kind) else get_args(kind):
        yield from _sections(inner)
