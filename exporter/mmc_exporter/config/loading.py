"""From a YAML file to a `Config`, or to a message that names the line and never quotes a value."""

import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mmc_exporter.config.settings import Config, ImagesConfig, ModelConfig, Period, Settings, SourceConfig
from mmc_exporter.errors import ExporterError

KeyPath = tuple[str, ...]

_MAX_DEPTH = 5
_SECTIONS: dict[str, type[Settings]] = {"source": SourceConfig, "reference": Period, "images": ImagesConfig}
_HOMES: dict[str, type[Settings]] = {"the top level": Config, "a model": ModelConfig, **_SECTIONS}
_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
_PASSWORD_FOLLOWS = re.compile(r"://[^/@]*:$|[?&](ssl)?password=$")
_PLAIN_KEY = re.compile(r"\w[\w .-]{0,99}")


def load_config(path: Path) -> Config:
    document = Document(path)
    settings = document.read()
    try:
        return Config.model_validate(settings, context={"folder": path.absolute().parent})
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and the spelling is the better news.
        first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    raise document.mistake(*explain_mistake(first))


@dataclass
class Document:
    """Scalars stay text until pydantic types them, so YAML never takes `no` for false or `010` for eight."""

    path: Path
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def read(self) -> Any:
        try:
            root = yaml.compose(self.path.read_bytes(), yaml.SafeLoader)
        except OSError as error:
            problem = f"{self.path}: {error.strerror}. Name the configuration file with --config.file."
        except yaml.MarkedYAMLError as error:
            problem = self._syntax_problem(error)
        except (yaml.YAMLError, RecursionError):
            problem = f"{self.path}: this is not YAML text. Save it as UTF-8."
        else:
            return self._convert(root, ()) if root else {}
        raise ExporterError(problem)

    def mistake(self, keys: KeyPath, problem: str) -> ExporterError:
        line = next((self.lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self.lines), None)
        place = f"{self.path}, line {line}" if line else str(self.path)
        setting = ".".join(key if _PLAIN_KEY.fullmatch(key) else "…" for key in keys)
        return ExporterError(": ".join(filter(None, (place, setting, problem))) + ("" if problem[-1] == "?" else "."))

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

    def _convert(self, node: yaml.Node, keys: KeyPath) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else self._substitute(node.value, keys)
        if isinstance(node, yaml.SequenceNode):
            raise self.mistake(keys, "no setting takes a list. Remove the dashes or square brackets")
        return {key: value for key, value in self._entries(node, keys, len(keys)).items() if value is not None}

    def _entries(self, node: yaml.Node, keys: KeyPath, depth: int) -> dict[str, Any]:
        if depth > _MAX_DEPTH or not isinstance(node, yaml.MappingNode):
            raise self.mistake(keys, "these keys are nested or merged in a way that no setting is")
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if key_node.tag.endswith(":merge"):
                for base in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    merged = self._entries(base, keys, depth + 1) | merged
                continue
            key = key_node.value if isinstance(key_node, yaml.ScalarNode) else "…"
            here = (*keys, key)
            earlier, self.lines[here] = self.lines.get(here), key_node.start_mark.line + 1
            if key in own:
                raise self.mistake(here, f"this key is also on line {earlier}. Keep one")
            own[key] = self._convert(value_node, here)
            if own[key] is None and not any(key in valid_keys(section) for section in _HOMES.values()):
                # `{api_key: abc,def}` makes a key of the secret's tail, so a key with no value goes unnamed.
                self.lines[(*keys, "…")] = self.lines[here]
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


def explain_mistake(detail: ErrorDetails) -> tuple[KeyPath, str]:
    keys = tuple(str(key) for key in detail["loc"] if key != "[key]")
    match detail["type"]:
        case "extra_forbidden":
            return keys, _suggest_key(keys)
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


def _suggest_key(keys: KeyPath) -> str:
    section: type[Settings] = Config if len(keys) == 1 else ModelConfig if len(keys) == 3 else _SECTIONS[keys[-2]]
    typed = keys[-1].lower()
    for home, other in _HOMES.items():
        if other is not section and typed in valid_keys(other):
            return f"unknown key here. It belongs under {home}, so check its indentation"
    return f"unknown key. Did you mean {get_close_matches(typed, valid_keys(section), 1, 0)[0]}?"


def valid_keys(section: type[Settings]) -> list[str]:
    return [setting.alias or name for name, setting in section.model_fields.items()]
