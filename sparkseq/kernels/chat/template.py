"""A chat template, rendered as transformers renders it, in Jinja's sandbox and the same on any day."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

from sparkseq.errors import ConfigError, SparkseqError, require

Message = dict[str, Any]

TODAY = "today"  # among the arguments: the date that `strftime_now` gives
DEFAULT_DAY = "2025-01-01"
OWN_VARIABLES = ("messages", "tools", "add_generation_prompt")

_BLOCK_EDGES = ("sparkseq_block_start", "sparkseq_block_end")
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_COUNTERS = frozenset(("first", "last", "index", "index0", "length"))


class TemplateError(SparkseqError):
    """The template failed on a conversation."""


class RefusedError(TemplateError):
    """The template called `raise_exception`."""


class ChatTemplate:
    def __init__(self, text: str, arguments: Mapping[str, Any]) -> None:
        jinja = require("jinja2", extra="chat", purpose="tokenize_chat")
        environment, nodes = _environment(), jinja.nodes
        try:
            tree = environment.parse(text)
            self._template = environment.from_string(text)
        except jinja.TemplateSyntaxError as error:
            raise ConfigError(f"line {error.lineno} of the chat template: {error.message}") from None
        try:
            day = datetime.fromisoformat(str(arguments.get(TODAY, DEFAULT_DAY)))
        except ValueError:
            raise ConfigError(
                f"{TODAY!r} in 'template_args' must be a date such as {DEFAULT_DAY}, not {arguments[TODAY]!r}"
            ) from None
        self._variables = {
            **environment.globals,
            "strftime_now": lambda format: day.strftime(format),
            "documents": None,
            **arguments,
        }
        self.text = text
        self.names = {node.name for node in tree.find_all(nodes.Name)}
        self.has_blocks = _BLOCK_EDGES[0] in self.names
        # What it looks for in a content, as in `'</think>' in content`.
        searches = [node.expr for node in tree.find_all(nodes.Compare) if "in" in node.ops[0].op]
        searches += [argument for node in tree.find_all(nodes.Call) for argument in node.args]
        self.sought = {str(node.value) for node in searches if isinstance(node, nodes.Const)}

    def render(
        self,
        messages: Sequence[Message],
        tools: Any = None,
        *,
        prompt: bool = False,
        block_edges: tuple[str, str] | None = None,
    ) -> str:
        """`prompt` adds the generation prompt. `block_edges` go around each `{% generation %}` block."""
        variables = {**self._variables, "messages": messages, "tools": tools, "add_generation_prompt": prompt}
        if block_edges:
            variables.update(zip(_BLOCK_EDGES, block_edges, strict=True))
        try:
            # `Template.render` spends longer on merging the globals than a short template takes.
            return "".join(
                self._template.root_render_func(self._template.new_context(variables, shared=True))
            )
        except (RefusedError, MemoryError):
            raise
        except Exception as error:  # a template can raise whatever Python can
            raise TemplateError(f"{self._place(error)}{type(error).__name__}: {error}") from None

    def _place(self, error: Exception) -> str:
        place, trace = "", error.__traceback__
        while trace:
            if trace.tb_frame.f_code.co_filename == "<template>":
                place = f"at its line {self._template.get_corresponding_lineno(trace.tb_lineno)}, "
            trace = trace.tb_next
        return place


@cache
def _environment() -> Any:
    from jinja2 import __version__, nodes
    from jinja2.ext import Extension, loopcontrols
    from jinja2.runtime import LoopContext
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    if tuple(int(part) for part in __version__.split(".")[:3] if part.isdigit()) < (3, 1, 6):
        raise SparkseqError(
            f"a template can get out of the sandbox of jinja2 {__version__}. Run: pip install 'jinja2>=3.1.6'"
        )

    class Generation(Extension):
        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> Any:
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            start, end = (nodes.Output([nodes.Name(name, "load")]) for name in _BLOCK_EDGES)
            return nodes.Scope([start, *body, end]).set_lineno(line)

    class Sandbox(ImmutableSandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            # The same results, without the checks that would take most of a rendering's time.
            if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
                return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
            if type(obj) is LoopContext and attribute in _LOOP_COUNTERS:
                return getattr(obj, attribute)
            return super().getattr(obj, attribute)

    environment = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    del environment.filters["random"], environment.globals["lipsum"]  # runs must repeat
    return environment


def _refuse(message: object) -> NoReturn:
    raise RefusedError(str(message))


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
