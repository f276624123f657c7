"""Turns a definition into moto's program. moto's ANTLR parser is slow, so tokens and states are cached.

A run enters only some of its machine's states, so each is built when it is first needed.
"""

import json
import re
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from antlr4 import CommonTokenStream, InputStream, Token
from antlr4.ListTokenSource import ListTokenSource
from antlr4.Token import CommonToken

from pipelines.local.engine.patches.patcher import COMMON, moto

_Lexer = moto("asl.antlr.runtime.ASLLexer:ASLLexer")
_Parser = moto("asl.antlr.runtime.ASLParser:ASLParser")
_MotoPreprocessor = moto("asl.parse.preprocessor:Preprocessor")
_QueryLanguage = moto(f"{COMMON}.query_language:QueryLanguage")
_errors = moto("asl.parse.asl_parser")

_KEYWORDS = {name[1:-1]: kind for kind, name in enumerate(_Lexer.literalNames) if kind}
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[-+.\w]+|\S')
_PARSING = threading.Lock()  # ANTLR's caches are shared between parsers.
_SOUND_STATES: set[str] = set()


def program_of(machine: Any) -> Any:
    """A program keeps state, so each execution needs its own."""
    with _PARSING:
        return _Preprocessor(machine).program()


def syntax_problems(machine: Any) -> list[str]:
    if not isinstance(machine, dict) or not isinstance(machine.get("States"), dict):
        return ["A definition must be an object with StartAt and States"]
    try:
        program = program_of(machine)
    except Exception as error:
        return _problems_in(error)
    for name, state in machine["States"].items():
        if (text := json.dumps([machine.get("QueryLanguage"), name, state])) not in _SOUND_STATES:
            try:
                program.states.states.get(name)
            except Exception as error:
                return [f"{name}: {each}" for each in _problems_in(error)]
            _SOUND_STATES.add(text)
    return []


def _problems_in(error: Exception) -> list[str]:
    return list(getattr(error, "errors", [str(error)]))


class _LazyStates(dict[str, Any]):
    def __init__(self, build: Callable[[str], Any]) -> None:
        self._build = build

    def get(self, name: str, default: Any = None) -> Any:
        """The only way in which moto looks a state up."""
        if name not in self:
            with _PARSING:
                self.setdefault(name, self._build(name))
        return self[name]


class _Preprocessor(_MotoPreprocessor):  # type: ignore[valid-type, misc]
    """Parses each top-level state by itself, since a changed definition has mostly unchanged states."""

    def __init__(self, machine: dict[str, Any]) -> None:
        self._machine = machine
        # moto keeps this list on its class, where a refused definition would leave entries for the next.
        self._query_language_per_scope: list[Any] = []

    def program(self) -> Any:
        outline = self._machine | {"States": {"": {"Type": "Succeed"}}}
        return self.visit(_tree(json.dumps(outline), "state_machine"))

    def visitStates_decl(self, ctx: Any) -> Any:
        if len(self._query_language_per_scope) > 1:
            return super().visitStates_decl(ctx)
        states = moto("asl.component.program.states:States")()
        scopes = list(self._query_language_per_scope)

        def build(name: str) -> Any:
            self._query_language_per_scope = list(scopes)
            return self.visit(
                _tree(f"{json.dumps(name)}:{json.dumps(self._machine['States'][name])}", "state_decl")
            )

        states.states = _LazyStates(build)
        return states

    def _open_query_language_scope(self, parse_tree: Any) -> None:
        """On AWS a nested state inherits the machine's language. In moto it inherits its Map's or Parallel's."""
        scopes = self._query_language_per_scope
        enclosing = scopes[1:]
        del scopes[1:]
        super()._open_query_language_scope(parse_tree)
        scopes[1:1] = enclosing


@lru_cache(maxsize=2048)
def _tree(text: str, rule: str) -> Any:
    parser = _Parser(CommonTokenStream(ListTokenSource([_token(each) for each in _JSON_TOKEN.findall(text)])))
    parser.removeErrorListeners()
    parser.addErrorListener(listener := _errors.SyntaxErrorListener())
    tree = getattr(parser, rule)()
    if listener.errors:
        raise _errors.ASLParserException([each.partition(", ")[2] for each in listener.errors])
    return tree


def _token(text: str) -> Token:
    if text[0] != '"':
        text = re.sub(r"(?<=e[-+])0+(?=\d)", "", text)  # The grammar has no exponent such as that of 1e-07.
    token = CommonToken(type=token_type(text))
    token.text, token.line = text, 1
    return token


def token_type(text: str) -> int:
    """What moto's lexer makes of one token of JSON. It is slow, so it is asked only about the rare kinds."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text.startswith('"') and not text.startswith(('"$', '"States.')) and not text.endswith('.$"'):
        is_expression = text.startswith('"{%') and text[3:].endswith('%}"')
        return int(_Lexer.STRINGJSONATA if is_expression else _Lexer.STRING)
    return _lexed(text)


@lru_cache(maxsize=4096)
def _lexed(text: str) -> int:
    return int(_Lexer(InputStream(text)).nextToken().type)
