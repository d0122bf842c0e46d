import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import ConfigError, CrawlDatum

NOW = 1_700_000_000_000
YEAR = 31_536_000
ADAPTIVE = "db.fetch.schedule.adaptive."


def after(schedule, modified, interval=1000, age=None, url="http://a.org/", **fields):
    """The interval, the seconds until the page is due, and the seconds since it changed."""
    changed = 0 if age is None else NOW - age * 1000
    datum = CrawlDatum(url, interval=interval, fetched_at=NOW, modified_at=changed, **fields)
    schedule.fetched(datum, modified)
    return datum.interval, (datum.due - NOW) / 1000, (NOW - datum.modified_at) / 1000


def test_default():
    schedule = make_plugin("schedule-default", {"db.fetch.interval.default": 50})
    assert after(schedule, None, interval=0) == (50, 50, 0)
    assert after(schedule, False, age=7) == after(schedule, None, age=7) == (1000, 1000, 7)
    assert after(schedule, True, age=7) == (1000, 1000, 0)


@pytest.mark.parametrize(
    ("modified", "fields", "expected"),
    [
        (None, {}, (1000, 1000, 0)),
        (True, {"age": 500}, (800, 800, 0)),
        (False, {"age": 1000}, (1400, 1100, 1000)),
        (False, {"age": 5000}, (5000, 3500, 5000)),
        (True, {"interval": 61}, (60, 60, 0)),
        (False, {"age": 10 * YEAR}, (YEAR, 0.7 * YEAR, 10 * YEAR)),
        (False, {"age": 5000, "metadata": {"fixedInterval": "30"}}, (30, 30, 5000)),
    ],
)
def test_adaptive(modified, fields, expected):
    assert after(make_plugin("schedule-adaptive"), modified, **fields) == pytest.approx(expected)


def test_adaptive_without_sync():
    schedule = make_plugin("schedule-adaptive", {ADAPTIVE + "sync_delta": False, ADAPTIVE + "inc_rate": 1})
    assert after(schedule, False, age=5000) == (2000, 2000, 5000)


def test_a_host_can_have_its_own_limits(tmp_path):
    (tmp_path / "adaptive-host-specific-intervals.txt").write_text("A.org Default 500\nb.org\t2000\t0\n")
    schedule = make_plugin("schedule-adaptive", conf=tmp_path)
    assert [after(schedule, None, url=f"http://{name}.org/")[0] for name in "abc"] == [500, 2000, 1000]


def test_rates_by_media_type():
    schedule = make_plugin("schedule-mime-adaptive")
    types = ["text/html", "application/pdf", "text/plain", None]
    assert [after(schedule, False, content_type=name)[0] for name in types] == [1200, 1100, 1400, 1400]
    assert after(schedule, True, content_type="application/pdf")[0] == 600


@pytest.mark.parametrize(
    ("filename", "line", "message"),
    [
        ("adaptive-host-specific-intervals.txt", "a.org 900 100", "must be in order"),
        ("adaptive-host-specific-intervals.txt", "a.org 1 100", "between 60 and 31536000"),
        ("adaptive-host-specific-intervals.txt", "a.org 1h 2h", "expected a number"),
        ("adaptive-mimetypes.txt", "text/html 0.2", "expected TYPE INC_RATE DEC_RATE"),
        ("adaptive-mimetypes.txt", "html 0.2 0.2", "expected a media type"),
        ("adaptive-mimetypes.txt", "text/html 0.2 1", "below 1"),
    ],
)
def test_a_bad_line_is_named(tmp_path, filename, line, message):
    (tmp_path / filename).write_text(line)
    with pytest.raises(ConfigError, match=f"{filename}:1: .*{message}"):
        make_plugin("schedule-mime-adaptive", conf=tmp_path)


@pytest.mark.parametrize(
    ("name", "value"), [("dec_rate", 1), ("sync_delta_rate", 2), ("min_interval", 2 * YEAR)]
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ConfigError, match=name):
        make_plugin("schedule-adaptive", {ADAPTIVE + name: value})
