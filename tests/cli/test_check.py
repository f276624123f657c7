import csv
import gzip
import io
import json

import pytest

MESSAGES = [
    "Starting, with | and ;",
    *(f'epoch {n}, "train" loss: {v}' for n, v in enumerate([2.0, 1.5, 1.25, "nan"], 1)),
]
TIMES = [1_700_000_000_000 + n * 1000 for n in range(5)]
STAMPS = [f"2026-01-01T00:00:0{n}.000" for n in range(5)]
STREAM = "job-1/algo-1-1700000000"
EVENTS = [{"timestamp": t, "message": m, "ingestionTime": t} for t, m in zip(TIMES, MESSAGES, strict=True)]
STAMPED = list(zip(STAMPS, MESSAGES, strict=True))
PLAIN = "\n".join(MESSAGES) + "\n"


def as_csv(heading, rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows([heading, *rows])
    return text.getvalue()


def lines(texts):
    return "\n".join(texts) + "\n"


FORMS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom": PLAIN.encode("utf-8-sig"),
    "windows-1252": f"café\n{PLAIN}".encode("cp1252"),
    "get-log-events": json.dumps({"events": EVENTS, "nextForwardToken": "f/1"}, indent=4),
    "pages saved backwards": json.dumps({"events": EVENTS[3:]}) + "\n" + json.dumps({"events": EVENTS[:3]}),
    "query for messages": json.dumps(MESSAGES, indent=4),
    "query for events": json.dumps(EVENTS),
    "a line for each event": lines(map(json.dumps, EVENTS)),
    "output text": lines(
        ["b/1\tf/1", *(f"EVENTS\t{t}\t{m}\t{t}" for t, m in zip(TIMES, MESSAGES, strict=True))]
    ),
    "filtered as text": lines(
        f"EVENTS\t37\t{t}\t{STREAM}\t{m}\t{t}" for t, m in zip(TIMES, MESSAGES, strict=True)
    ),
    "messages as text": "\t".join(MESSAGES) + "\n",
    "tail": lines(f"{t}000+00:00 {STREAM} {m}" for t, m in STAMPED),
    "export to s3": gzip.compress(lines(f"{t}Z {m}" for t, m in STAMPED).encode()),
    "console csv": as_csv(["timestamp", "message"], zip(TIMES, MESSAGES, strict=True)),
    "csv from excel": as_csv(["timestamp", "message"], [("1,7E+12", m) for m in MESSAGES], delimiter=";"),
    "console table": lines(
        ["-" * 9, "| timestamp | message |", "|---|---|", *(f"| {t} | {m} |" for t, m in STAMPED)]
    ),
    "insights csv": as_csv(["@timestamp", "@message"], STAMPED[::-1]),
    "insights json": json.dumps([{"@timestamp": t, "@message": m} for t, m in STAMPED[::-1]], indent=2),
    "get-query-results": json.dumps(
        {
            "results": [
                [{"field": "@timestamp", "value": t}, {"field": "@message", "value": m}]
                for t, m in STAMPED[::-1]
            ]
        }
    ),
    "a script's own json": lines(
        json.dumps({"message": "step", "loss": v}) for v in [2.0, 1.5, 1.25, float("nan")]
    ),
}


def check(project, content, *words):
    (project.folder / "saved").write_bytes(content if isinstance(content, bytes) else content.encode())
    return project("check", "saved", *words)


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_save_a_log_reads_the_same(project, form):
    reply = check(project, FORMS[form], "--json")
    document = json.loads(reply.stdout)
    assert (reply.exit_code, document["metrics"]["loss"]) == (1, [2.0, 1.5, 1.25, "nan"])
    assert [(finding["rule"], set(finding)) for finding in document["findings"]] == [
        ("ExplodingLoss", {"rule", "detail"})
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_log_in_utf_16_is_refused(project, encoding):
    reply = check(project, PLAIN.encode(encoding))
    assert (reply.exit_code, "Save it as UTF-8" in reply.stderr) == (2, True)


def test_streams_are_judged_apart(project):
    events = [
        {"logStreamName": name, "timestamp": TIMES[0] + n, "message": f"epoch {n} loss={scale / n}"}
        for n in range(1, 30)
        for name, scale in (("small/algo-1-1", 1e-3), ("large/algo-1-1", 1e9))
    ]
    reply = check(project, json.dumps({"events": events}))
    assert (reply.exit_code, "29 values" in reply.stdout, "found nothing" in reply.stdout) == (0, True, True)


def test_infinities_are_strings(project):
    reply = check(project, "step 1 loss=1\nstep 2 loss=inf\nstep 3 loss=-inf\n", "--json")
    assert json.loads(reply.stdout)["metrics"]["loss"] == [1, "inf", "-inf"]


@pytest.mark.parametrize("content", ["", "hello\n", '{"events": []}'])
def test_a_log_with_no_loss_is_called_unchecked(project, content):
    reply = check(project, content)
    assert (reply.exit_code, "unchecked" in reply.stdout, "found nothing" in reply.stdout) == (0, True, False)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"PK\x03\x04 a workbook", "not a text file"),
        (bytes(range(256)), "not a text file"),
        (FORMS["get-log-events"][:-60], "cut short"),
        (FORMS["export to s3"][:-12], "damaged gzip"),
    ],
    ids=["workbook", "binary", "json", "gzip"],
)
def test_what_is_no_log_is_refused(project, content, advice):
    reply = check(project, content)
    assert (reply.exit_code, advice in reply.stderr) == (2, True)


def test_a_missing_file(project):
    assert project("check", "absent.log").exit_code == project("check", ".").exit_code == 2


def test_a_stream_whose_header_comes_again_keeps_its_findings(project):
    parts = [("a", "loss=nan"), ("b", "loss=0.5"), ("a", "done")]
    assert (
        check(project, "".join(f"==> {name} <==\n{line}\n" for name, line in parts).encode()).exit_code == 1
    )
