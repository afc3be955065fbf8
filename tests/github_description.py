"""GitHub's own OpenAPI description, as the judge of every request to the stand-in and of every reply from it."""

import json
import re
from dataclasses import dataclass
from functools import cache

import tools
from jsonschema import Draft4Validator

_PLACEHOLDERS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


def _as_json_schema(node):
    """OpenAPI 3.0 writes `nullable` where JSON Schema has a choice."""
    if node.get("nullable") is True:
        return {"anyOf": [{key: value for key, value in node.items() if key != "nullable"}, {"type": "null"}]}
    return node


@cache
def _document():
    return json.loads(tools.github_description().read_text(), object_hook=_as_json_schema)


def _resolved(node):
    while "$ref" in node:
        path, node = node["$ref"].split("/")[1:], _document()
        for name in path:
            node = node[name]
    return node


def _problems(schema, value):
    validator = Draft4Validator({**schema, "components": _document()["components"]})
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


def _completed(schema, value):
    """Add the required members that a value lacks, each as empty as it may be. The stand-in gives those that matter."""
    schema = _resolved(schema)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if value is None and {"type": "null"} in choices:
            return None
        return next((made for each in choices if not _problems(each, made := _completed(each, value))), value)
    for part in schema.get("allOf", []):
        value = _completed(part, value)
    if "properties" in schema and isinstance(value, dict | None):
        given = dict.fromkeys(schema.get("required", [])) | (value or {})
        unknown = given.keys() - schema["properties"].keys()
        if unknown and value:
            return value
        return {name: _completed(schema["properties"].get(name, {}), each) for name, each in given.items()}
    if isinstance(value, list) and "items" in schema:
        return [_completed(schema["items"], each) for each in value]
    if value is None:
        return schema["enum"][0] if "enum" in schema else _PLACEHOLDERS.get(schema.get("type"), {})
    return value


@dataclass(frozen=True)
class Operation:
    """One call of the API. `name` is its `operationId`, such as `pulls/list`."""

    name: str
    path_values: dict
    described: dict

    @classmethod
    def find(cls, method, path):
        for pattern, item in _paths():
            if method.lower() in item and (found := pattern.fullmatch(path)):
                return cls(item[method.lower()]["operationId"], found.groupdict(), item[method.lower()])
        return None

    def problems_of_request(self, query, body):
        parameters = {each["name"]: each for each in map(_resolved, self.described.get("parameters", []))}
        problems = [f"there is no parameter {name}" for name in query.keys() - parameters.keys()]
        for name, text in (self.path_values | query).items():
            schema = _resolved(parameters.get(name, {}).get("schema", {}))
            problems += _problems(schema, int(text) if schema.get("type") == "integer" and text.isdecimal() else text)
        if "requestBody" not in self.described:
            return [*problems, "it takes no body"] if body is not None else problems
        schema = _resolved(self.described["requestBody"]["content"]["application/json"]["schema"])
        return problems + _problems({**schema, "additionalProperties": False}, body)

    def reply(self, status, value):
        """Return the whole body of a reply, and its problems.

        The description gives 304 and the refusals of a token or a rate only for some calls, though any can have them.
        """
        responses = _document()["components"]["responses"]
        general = {304: "not_modified", 401: "requires_authentication", 403: "forbidden", 429: "forbidden"}
        described = self.described["responses"].get(str(status)) or responses.get(general.get(status))
        if described is None:
            return value, [f"it never gives {status}"]
        if not (content := _resolved(described).get("content", {}).get("application/json")):
            return None, [] if value is None else [f"{status} has no body"]
        body = _completed(content["schema"], value)
        return body, _problems(content["schema"], body)


@cache
def _paths():
    def pattern(template):
        # Only in `git/ref` can a value have slashes.
        rest = ".+" if template.endswith("/git/ref/{ref}") else "[^/]+"
        names = re.sub(r"\{([\w-]+)\}", lambda name: f"(?P<{name[1].replace('-', '_')}>[^/]+)", template)
        return re.compile(names.replace("<ref>[^/]+", f"<ref>{rest}"))

    wanted = {path: item for path, item in _document()["paths"].items() if path.startswith(("/repos/", "/user"))}
    return [(pattern(path), wanted[path]) for path in sorted(wanted, key=lambda path: path.count("{"))]
