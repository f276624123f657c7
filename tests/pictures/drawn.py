"""Machines to draw, and ways to read what was drawn."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import boto3

from tests.support.runs import eventually

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "</pre></text></title></svg><script>window.ran=1</script><img src=x onerror='window.ran=1'>\"&amp;"
HOSTILE_NAME = "</text><img src=x onerror=ran=1>\"'&"


def machine(**states):
    return {"StartAt": next(iter(states)), "States": states}


def step(then=None, kind="Pass", **fields):
    return {"Type": kind, **({"Next": then} if then else {"End": True}), **fields}


def catch(target, *errors):
    return {"ErrorEquals": list(errors or ["States.ALL"]), "Next": target}


def started(definition):
    """The ARN of a run of any machine in the local cloud."""
    client = boto3.client("stepfunctions")
    created = client.create_state_machine(
        name="own", definition=json.dumps(definition), roleArn="arn:aws:iam::123456789012:role/own"
    )
    return client.start_execution(stateMachineArn=created["stateMachineArn"], name="run")["executionArn"]


def ended(arn):
    client = boto3.client("stepfunctions")
    eventually(lambda: client.describe_execution(executionArn=arn)["status"] != "RUNNING")
    return arn


def events_of(arn):
    pages = boto3.client("stepfunctions").get_paginator("get_execution_history").paginate(executionArn=arn)
    return list(pages.search("events[]"))


def history(*entries):
    """Each is an event's type, or its type and details, and follows from the one before."""
    events = []
    for index, entry in enumerate(entries):
        kind, details = entry if isinstance(entry, tuple) else (entry, {})
        events.append({"id": index + 1, "previousEventId": index, "type": kind, "anyEventDetails": details})
    return events


def visit(name, *within):
    return [("TaskStateEntered", {"name": name}), *within, ("TaskStateExited", {"name": name})]


def _groups(svg, kind):
    for group in ElementTree.fromstring(svg).iter(f"{SVG}g"):
        if kind in (classes := group.get("class", "").split()):
            yield classes, group.findtext(f"{SVG}title"), [text.text for text in group.findall(f"{SVG}text")]


def states_in(svg, having="state"):
    """The names on the boxes of a class, each with its count of visits."""
    return {
        texts[0]: int(texts[1][1:].replace(",", "")) if texts[1:] else 1
        for classes, _, texts in _groups(svg, "state")
        if having in classes
    }


def edges_in(svg, having="edge"):
    return {
        tuple(title.split("\n")[0].split(" → "))
        for classes, title, _ in _groups(svg, "edge")
        if having in classes
    }


def labels_in(svg, source, having="edge"):
    return [
        " → ".join(texts)
        for classes, title, texts in _groups(svg, "edge")
        if texts and having in classes and title.startswith(f"{source} → ")
    ]


def pictures_in(page):
    """The steps if the machine has any, the states that ran, and the whole machine."""
    return re.findall(r'<svg xmlns="http.*?</svg>', page, re.DOTALL)


class Page(HTMLParser):
    """A page's elements, and its text as a reader would get it."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._texts = [], []
        self.feed(re.sub(r"<style>.*?</style>", "", html, flags=re.DOTALL))
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._texts.append(data)
