"""Endless sites end by themselves, and large honest ones lose nothing."""

import calendar
import random
import re
import time
from datetime import date, timedelta
from urllib.parse import parse_qsl, urlencode

import polars as pl
import pytest
from web.routes import linking, moved, word

from cobnut.core.runtime import Runtime
from cobnut.core.store.crawldb import CrawlDb
from cobnut.core.traps import fingerprints, large_families, trap_reasons
from cobnut.extension_points import Parse
from support import html

SMALL = {"crawl.traps.calendar.levels": 14, "crawl.traps.calendar.pages": 150, "crawl.index": False}
MENU = "Opening hours, how to find us and much else. " * 60
FACETS = {
    name: [f"{name}{c}" for c in "abcde"] for name in ("colour", "size", "brand", "fit", "cloth", "use")
}


def number(seen):
    return int(re.findall(r"-?\d+", seen.path)[-1])


def token(dice, letters="0123456789abcdef", length=16):
    return "".join(dice.choices(letters, k=length))


def years(seen):
    return html(f"Year {number(seen)}", "No events", f"/t/cal?year={number(seen) + 1}")


def months(seen):
    if found := re.fullmatch(r"/t/(\d+)/(\d+)/(\d+)", seen.path):
        day = date(*map(int, found.groups()))
        around = [f"/t/{day + timedelta(step):%Y/%m/%d}" for step in (-1, 1)]
        return html(f"{day:%A %d %B %Y}", f"{MENU} Nothing on {day:%A}", *around, f"/t/{day:%Y/%m}")
    first = date(*map(int, seen.path.split("/")[2:4]), 1)
    around = [(f"/t/{other:%Y/%m}", f"{other:%B}") for other in (first - timedelta(1), first + timedelta(31))]
    days = [
        (f"/t/{first:%Y/%m}/{n:02}", n) for n in range(1, calendar.monthrange(first.year, first.month)[1] + 1)
    ]
    return html(f"{first:%B %Y}", f"{MENU} Mon Tue Wed", *around, *days)


def years_by_redirect(seen):
    if "next" in seen.path:
        return moved(f"/t/cal?year={number(seen) + 1}")
    return f"Year {number(seen)}<a href='/t/next?after={number(seen)}'>next</a>"


def months_by_offset(seen):
    year, month = divmod(2024 * 12 + number(seen), 12)
    around = [f"/t/agenda?o={number(seen) + step}" for step in (-1, 1)]
    return html("Agenda", f"{calendar.month_name[month + 1]} {year} as of {time.strftime('%X')}", *around)


def wordy_years(seen):
    return html("Almanac", word(number(seen)), f"/t/cal?year={number(seen) + 1}")


def growing(seen):
    return html("Sorry", f"There is no {seen.path}", "css/x/")


def forking(seen):
    return html("Folder", f"Index of {seen.path}", *((f"{name}/", name) for name in ("one", "two", "three")))


def soft(seen):
    dice = random.Random(seen.path)
    names = [token(dice, "abcdefghijklmnopqrstuvwxyz", 8) for _ in range(30)]
    return html("Oops", f"{seen.path[3:]} is missing. Try", *((f"/t/{name}", name) for name in names))


def babble(seen):
    dice = random.Random(seen.path)
    text = " ".join(word(dice.randrange(9999)) for _ in range(20))
    return html(text[:20], text, *(f"/t/{token(dice)}" for _ in range(4)))


def request_ids(seen):
    dice = random.Random(seen.path)
    return html("Oops", f"Request {token(dice)}", *(f"/t/{dice.randrange(10**11, 10**12)}" for _ in range(4)))


def facets(seen):
    chosen = parse_qsl(seen.path.partition("?")[2])
    more = [(name, value) for name in FACETS if name not in dict(chosen) for value in FACETS[name][:3]]
    products = " ".join(map(word, random.Random(str(sorted(chosen))).sample(range(99), 5)))
    return html("Shop", products, *(f"/t/shop?{urlencode([*chosen, pair])}" for pair in more))


@pytest.mark.parametrize(
    ("entry", "route", "most", "named"),
    [
        ("/t/cal?year=2024", years, 20, "calendar"),
        ("/t/cal?year=1", years_by_redirect, 40, "calendar"),
        ("/t/2024/05", months, 700, "calendar"),
        ("/t/agenda?o=0", months_by_offset, 40, "calendar"),
        (f"/t/cal?year={date.today().year}", wordy_years, 20, "calendar"),
        ("/t/", growing, 10, "repeating path"),
        ("/t/", forking, 500, "same page"),
        ("/t/start", soft, 500, "same page"),
        ("/t/start", babble, 1500, "maze"),
        ("/t/start", request_ids, 1500, "maze"),
        ("/t/shop", facets, 400, "combinations"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_trap_ends_and_is_named_while_real_pages_are_fetched(serve, crawl, entry, route, most, named):
    real = {f"/{n}": html(word(n), word(n), *[f"/{n + 1}"][: 8 - n]) for n in range(9)}
    site = serve({"/": html("home", "welcome", entry, "/0"), **real, "*": route})
    crawler = crawl(site.url(), settings=SMALL, rounds=30)
    assert len(crawler.reports) < 30
    assert len(site.paths) <= most + len(real)
    assert set(real) <= set(site.paths)
    reported = [*crawler.owed, *(r for report in crawler.reports for r in report.counters.get("refused", ()))]
    assert any(reason.startswith("trap") and named in reason for reason in reported)
    for url in [url for url, status in crawler.status.items() if status == "db_unfetched"][:1]:
        assert "trap" in crawler.why(url).summary


def test_known_session_ids_are_dropped(serve, crawl):
    def page(seen):
        dice = random.Random(seen.path)
        links = [
            f"/p;jsessionid={token(dice, length=32)}",
            *(f"/q?id={n}&PHPSESSID={token(dice, length=32)}" for n in (7, 8)),
        ]
        return html(seen.path, "text", *links)

    site = serve({"*": page})
    assert set(crawl(site.url()).status) == set(map(site.url, ["/", "/p", "/q?id=7", "/q?id=8"]))


@pytest.mark.parametrize("form", ["/p{n}?visit={id}", "/{id}/p{n}", "/p{n};s={id}"])
def test_unknown_session_ids_end_and_cost_no_page(serve, crawl, form):
    def page(seen):
        dice = random.Random(seen.path)
        n, session = int((re.findall(r"/p(\d+)", seen.path) or [0])[0]), token(dice)
        links = [form.format(n=other, id=session) for other in {0, 1, 2, min(n + 1, 15)}]
        return html(word(n), f"{word(n)} at {time.strftime('%X')} in session {session}", *links)

    site = serve({"*": page})
    crawler = crawl(site.url(), settings=SMALL, rounds=30)
    assert len(crawler.reports) < 30
    assert len(site.paths) < 300
    assert {page.title for page in crawler.got.values()} == set(map(word, range(16)))
    assert any("session id" in reason for reason in crawler.owed)


def test_pages_that_differ_only_in_numbers_end_at_their_own_budget(serve, crawl):
    site = serve(
        {"*": lambda seen: html("List", f"May 2024, page {number(seen)}", f"/list?p={number(seen) + 1}")}
    )
    crawler = crawl(site.url("/list?p=40"), settings=SMALL | {"crawl.traps.numbered.levels": 18})
    assert len(site.paths) == 19
    assert "crawl.traps.numbered" in next(iter(crawler.owed))


def test_what_was_set_aside_comes_back_when_traps_are_off(serve, crawl):
    site = serve({"*": lambda seen: html("Same", "text", *[f"/{number(seen) + 1}"][: 14 - number(seen)])})
    assert len(crawl(site.url("/0"), settings=SMALL).got) < 15
    assert len(crawl(settings=SMALL | {"crawl.traps": False}).got) == 15


@pytest.mark.parametrize("name", [str, lambda n: f"{n * 2654435761 % 2**32:08x}{n:04}"], ids=["id", "hash"])
def test_a_catalogue_behind_identical_lists_loses_nothing(serve, crawl, name):
    items = {f"/item?id={name(n)}": html("Item", f"Item {n}", "/list?p=0") for n in range(16 * 40)}
    lists = {
        f"/list?p={n}": html("All items", "", *list(items)[n * 40 : n * 40 + 40], f"/list?p={(n + 1) % 16}")
        for n in range(16)
    }
    site = serve(items | lists)
    assert len(crawl(site.url("/list?p=0"), settings=SMALL).got) == len(items | lists)


def test_many_links_from_one_family_do_not_hide_those_of_others(serve, crawl):
    """Or a page that an honest one links to would be set aside, by the luck of the families' hashes."""
    honest = {f"/a{n}": html(word(n), word(n), "/wanted") for n in range(7)}
    same = {f"/b{n}": html("Same", "text", "/wanted") for n in range(200)}
    site = serve({"/": html("home", "", *honest, *same)} | honest | same)
    db = CrawlDb(crawl(site.url(), settings=SMALL, rounds=2).folders.crawldb)
    assert len(db.get(site.url("/wanted"))["found_in"]) == 8


def test_a_numbered_tree_is_no_maze(serve, crawl):
    def page(seen):
        children = range(number(seen) * 10 + 1, min(number(seen) * 10 + 11, 2500))
        return html("Item", f"Item {number(seen)}", *(f"/item?id={child}" for child in children))

    site = serve({"*": page})
    assert len(crawl(site.url("/item?id=0"), settings=SMALL).got) == 2500


def test_a_dated_archive_with_news_is_no_calendar(serve, crawl):
    paths = [f"/archive/{2020 + n // 12}/{n % 12 + 1:02}" for n in range(20)]
    site = serve(
        {path: html(path, f"Bulletin {700 + n}", *paths[n + 1 : n + 2]) for n, path in enumerate(paths)}
    )
    assert len(crawl(site.url(paths[0]), settings=SMALL).got) == 20


def test_honest_repetition_in_a_path_is_no_trap(serve, crawl):
    paths = ["/docs/docs/docs/a", "/0/0/0/0/0/7", "/a/x/b/x/c/x/d/x", "/search?tag=a&tag=b&tag=c&tag=d&tag=e"]
    site = serve(linking(*paths))
    crawl(site.url())
    assert set(site.paths) == {"/", *paths}


@pytest.mark.parametrize(("count", "a_level"), [(50_000, 100), (2000, 1)], ids=["catalogue", "chain"])
def test_large_honest_sites_are_within_the_default_budgets(count, a_level):
    """The crawl database just before the last page, which only look-alike pages link to."""
    urls = [f"http://shop.test/item?id={n}" for n in range(count)]
    marks = [
        fingerprints(url, Parse("Item", f"Item {n}, as of 2024-05-01")) for n, url in enumerate(urls[:-1])
    ]
    columns = {
        "url": urls,
        "depth": [n // a_level for n in range(count)],
        "found_on": [None] * a_level + urls[:-a_level],
        "shape": [shape for shape, _ in marks] + [None],
        "wording": [wording for _, wording in marks] + [None],
        "found_in": [None] * len(marks) + [[marks[-1][0]]],
    }
    rows = CrawlDb.new_rows(pl.DataFrame(columns, {name: CrawlDb.schema[name] for name in columns}))
    conf = Runtime.load([]).conf
    assert trap_reasons(rows.tail(1), large_families(rows.lazy(), conf), conf).is_empty()
    conf = Runtime.load([], {"crawl.traps.numbered.levels": 400}).conf
    assert trap_reasons(rows.tail(1), large_families(rows.lazy(), conf), conf).height == 1


@pytest.mark.parametrize(
    ("picture", "is_whole"),
    [("/{}.png", True), ("/{}/cover.png", True), ("/hit.gif?{}", False), ("/s7x9k2{}/logo.png;s={}", False)],
)
def test_pictures_tell_a_gallery_from_a_trap(serve, crawl, picture, is_whole):
    def page(seen):
        source = picture.replace("{}", word(number(seen)))
        return html("Comic", f"{MENU}<img src='{source}'>", f"/comic/{min(number(seen) + 1, 15)}")

    assert (len(crawl(serve({"*": page}).url("/comic/0"), settings=SMALL).got) == 16) == is_whole


def test_a_short_calendar_by_unix_time_is_no_session(serve, crawl):
    def page(seen):
        month = (number(seen) - 1_704_100_000) // 2_678_400 + 1
        onward = [f"/cal?time={number(seen) + 2_678_400}"][: 9 - month]
        return html(f"{calendar.month_name[month]} 2024", "No events", *onward)

    assert len(crawl(serve({"*": page}).url("/cal?time=1704100000"), settings=SMALL).got) == 9
