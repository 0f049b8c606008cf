"""`json-schema`: a file must fit a schema that was frozen, with its siblings, before the agent started."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Self
from urllib.parse import quote, unquote, urljoin

import jsonschema
from jsonschema_specifications import REGISTRY as METASCHEMAS
from referencing import Registry, Resource, Specification
from referencing.exceptions import NoSuchResource, Unresolvable
from referencing.jsonschema import specification_with

from dshreg.checks.base import Base, Check, Evidence, Scene
from dshreg.inputs.document import Section
from dshreg.inputs.syntax import decode
from dshreg.results.records import CheckResult
from dshreg.text import some

MAX_DOCUMENT_BYTES = 32 << 20
_ROOT = "file:///"
_DRAFTS: dict[str, Any] = {
    "draft-04": jsonschema.Draft4Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-07": jsonschema.Draft7Validator,
    "2019-09": jsonschema.Draft201909Validator,
    "2020-12": jsonschema.Draft202012Validator,
}


@dataclass(frozen=True, kw_only=True)
class JsonSchema(Check):
    TYPE = "json-schema"

    file: str
    schema: str
    frozen: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def read(cls, section: Section) -> Self:
        return cls.build(section, file=section.path("file"), schema=section.path("schema"))

    def prepare(self, base: Base) -> Self:
        frozen = self.frozen_file(base, self.schema, "schema")

        def read(path: str) -> bytes | None:
            frozen.update(base.read(path))
            return frozen.get(path)

        try:
            _Schemas(self.schema, read).follow_references()
        except Unresolvable as error:
            cause = error.__cause__ and error.__cause__.__cause__
            if isinstance(cause, _Broken):
                raise self.refusal(f"{cause}; mend the schema") from None
            raise self.refusal(
                f"$ref {error.ref} is not in the commit, and nothing is fetched; commit it"
            ) from None
        except _Broken as error:
            raise self.refusal(f"{error}; mend the schema") from None
        return replace(self, frozen=frozen)

    def grade(self, evidence: Evidence, scene: Scene | None) -> CheckResult:
        assert scene
        if edited := [path for path in evidence.touched() if path in self.frozen]:
            return self.result(False, f"the agent changed the schema {some(edited)}")
        path = scene.within(self.file)
        if not path or not path.is_file():
            return self.result(False, f"{self.file} is not a file of the final workspace")
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            return self.result(False, f"{self.file} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB")
        try:
            found = _Schemas(self.schema, self.frozen.get).validator().iter_errors(_parse(path.read_bytes()))
            errors = [_described(error, scene) for error, _ in zip(found, range(20), strict=False)]
        except (ValueError, RecursionError, PermissionError) as error:
            return self.result(False, f"{self.file} is not valid JSON: {error}")
        if not errors:
            return self.result(True, f"{self.file} matches {self.schema}", errors=[])
        said = "; ".join(f"{error['instancePath'] or '/'}: {error['message']}" for error in errors[:5])
        return self.result(False, f"{self.file} does not match {self.schema}: {said}", errors=errors)


class _Broken(Exception):
    """A schema file that cannot be used."""


class _Decimal(float):
    """A JSON number that divides as it was written: in binary, 19.99 is no multiple of 0.01."""

    def __truediv__(self, other: float) -> Any:
        return Fraction(str(self)) / Fraction(str(other))

    def __rtruediv__(self, other: float) -> Any:
        return Fraction(str(other)) / Fraction(str(self))


def _parse(raw: bytes) -> Any:
    def refuse(name: str) -> None:
        raise ValueError(f"{name} is no JSON value")

    def number(text: str) -> float:
        return (
            _Decimal(text) if abs(float(text)) != float("inf") else int(1e308) * (-1 if text[0] == "-" else 1)
        )

    return json.loads(decode(raw), parse_float=number, parse_constant=refuse)


def _described(error: jsonschema.ValidationError, scene: Scene) -> dict[str, str]:
    message = scene.redactor.text(error.message)
    return {
        "instancePath": "".join(f"/{step}" for step in error.absolute_path),
        "schemaPath": "#" + "".join(f"/{step}" for step in error.absolute_schema_path),
        "keyword": str(error.validator),
        "message": message if len(message) < 300 else f"{message[:150]} ... {message[-150:]}",
    }


class _Schemas:
    """A schema and the files that it refers to, all read through one function."""

    def __init__(self, path: str, read: Callable[[str], bytes | None]) -> None:
        self.read = read
        self.uri = _ROOT + quote(path)
        self.draft: Any = jsonschema.Draft7Validator
        self.loaded: dict[str, Resource[Any]] = {}
        self.root = self._retrieve(self.uri)
        self.registry: Registry[Any] = Registry(retrieve=self._retrieve).combine(METASCHEMAS)  # type: ignore[call-arg]

    def validator(self) -> Any:
        return self.draft({"$ref": self.uri}, registry=self.registry, format_checker=None)

    def follow_references(self) -> None:
        """Resolve every `$ref` now, so that its file is frozen and a missing one is refused."""
        waiting = [(self.root, self.registry.resolver(self.uri).lookup(self.uri).resolver)]
        seen: set[int] = set()
        while waiting:
            resource, resolver = waiting.pop()
            if id(resource.contents) in seen or not isinstance(resource.contents, dict):
                continue
            seen.add(id(resource.contents))
            waiting += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
            if isinstance(reference := resource.contents.get("$ref"), str):
                target = resolver.lookup(reference)
                waiting.append((Resource.from_contents(target.contents, self._dialect()), target.resolver))

    def _dialect(self) -> Specification[Any]:
        return specification_with(self.draft.META_SCHEMA["$schema"])

    def _retrieve(self, uri: str) -> Resource[Any]:
        if uri not in self.loaded:
            path, raw = next(
                ((path, raw) for path in self._places(uri) if (raw := self.read(path)) is not None), ("", b"")
            )
            if not path:
                raise NoSuchResource(ref=uri)  # type: ignore[call-arg]
            self.loaded[uri] = self._resource(path, raw)
        return self.loaded[uri]

    def _places(self, uri: str) -> Iterator[str]:
        """The file for a URI. Under a schema's `$id`, a relative reference still means the file beside it."""
        if uri.startswith(_ROOT):
            yield unquote(uri.removeprefix(_ROOT))
        for known, resource in self.loaded.items():
            if known.startswith(_ROOT) and (named := resource.id()):
                home = urljoin(known, named)
                if uri.split("/")[:3] == home.split("/")[:3]:
                    relative = posixpath.relpath("/" + uri, "/" + posixpath.dirname(home))
                    yield unquote(urljoin(known, relative).removeprefix(_ROOT))

    def _resource(self, path: str, raw: bytes) -> Resource[Any]:
        try:
            schema = _parse(raw)
            draft = self._draft_of(schema)
            draft.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise _Broken(
                f"{path} is not a valid schema at {error.json_path} ({error.message[:200]})"
            ) from None
        except (ValueError, RecursionError) as error:
            raise _Broken(f"{path} cannot be read as a schema ({error})") from None
        if not self.loaded:
            self.draft = draft
        return Resource.from_contents(schema, self._dialect())

    def _draft_of(self, schema: Any) -> Any:
        if not isinstance(schema, dict) or "$schema" not in schema:
            return self.draft
        named = re.search("|".join(_DRAFTS), str(schema["$schema"]))
        if not named and not re.search(r"json-schema\.org/schema#?$", str(schema["$schema"])):
            raise ValueError(f"$schema {schema['$schema']} is none of {', '.join(_DRAFTS)}")
        draft = _DRAFTS[named[0] if named else "draft-07"]
        schema["$schema"] = draft.META_SCHEMA["$schema"]  # people mix up http, https and the final #
        return draft
