"""A machine, or a run of it, as a script or a notebook gets it."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pipelines.errors import InvalidInput
from pipelines.pictures import mermaid, svg
from pipelines.pictures.graph import Graph
from pipelines.pictures.markup import Markup, tag
from pipelines.pictures.steps import STEP, has_steps, steps_of
from pipelines.pictures.trace import Event, Trace


class Picture:
    """Draws `definition`, the ASL of any machine as a dict.

    A pipeline is drawn as its steps, unless `states` is True. Any other machine is drawn as its states.
    `events`, an execution's history, mark the path that it took. `path_only` then leaves out the rest.
    """

    def __init__(
        self,
        definition: Mapping[str, Any],
        events: Iterable[Event] | None = None,
        portrait: bool = True,
        *,
        path_only: bool = False,
        states: bool = False,
    ) -> None:
        if path_only and events is None:
            raise InvalidInput("path_only is True, but there are no events. Give an execution's history too.")
        graph = Graph.of(definition)
        trace = Trace.of(graph, events or ())
        if has_steps(graph) and not states:
            self._graph, self._trace = steps_of(graph, trace, path_only)
        else:
            self._graph, self._trace = trace.path_alone(graph) if path_only else (graph, trace)
        self._portrait = portrait

    @cached_property
    def svg(self) -> str:
        return "".join([svg.draw(self._graph, self._trace, self._portrait), "\n"])

    @cached_property
    def mermaid(self) -> str:
        return mermaid.write(self._graph, self._trace, self._portrait)

    @property
    def data(self) -> str:
        """The picture as HTML, under the name that IPython's `HTML` has for it."""
        return f'<div style="overflow: auto">{self.svg}</div>'

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a `.svg`, `.html`, `.mmd` (Mermaid) or `.md` (Mermaid in a code block) file."""
        file = Path(path)
        match file.suffix.lower():
            case ".svg":
                text = self.svg
            case ".html" | ".htm":
                head = tag("meta", charset="utf-8") + tag("title", file.stem)
                head += tag("meta", name="color-scheme", content="light dark")
                text = "<!doctype html>\n" + tag("html", Markup(head + self.data), lang="en")
            case ".mmd" | ".mermaid":
                text = self.mermaid
            case ".md":
                text = f"```mermaid\n{self.mermaid}```\n"
            case _:
                raise InvalidInput(
                    f"Cannot save a picture as {file.name!r}. End the name with .svg, .html, .mmd or .md."
                )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        return file

    def __str__(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        kinds = [node.kind for node in self._graph.all_nodes()]
        content = f"{kinds.count(STEP)} steps" if STEP in kinds else f"{len(kinds)} states"
        return f"<Picture of {content}: see .svg, .mermaid and .save(path)>"

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        return self.data


def graph_svg(
    definition: Mapping[str, Any],
    events: Iterable[Event] | None = None,
    portrait: bool = True,
    *,
    states: bool = False,
) -> str:
    return Picture(definition, events, portrait, states=states).svg


def graph_mermaid(
    definition: Mapping[str, Any], events: Iterable[Event] | None = None, *, states: bool = False
) -> str:
    return Picture(definition, events, states=states).mermaid
