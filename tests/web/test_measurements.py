"""The scripts behind the figures in docs/real-web.md, at a small size."""

from benchmarks import hostile, kills, politeness
from web.routes import fan


def test_kills_at_random_moments_lose_nothing(serve, tmp_path):
    result = kills.measure(serve(fan(60)).url(), 3, tmp_path)
    assert (result["differences"], result["indexed"]) == ([], 61)


def test_default_settings_keep_the_delay(serve, tmp_path):
    sites = [serve(fan(2)) for _ in range(10)]
    (seeds := tmp_path / "seeds.txt").write_text("\n".join(site.url() for site in sites))
    result = politeness.measure(seeds, 100, tmp_path, lambda: [[r.time for r in s.requests] for s in sites])
    assert result["requests"] == 40
    assert result["shortest gap"] >= 1


def test_a_good_site_among_hostile_ones(tmp_path):
    limits = [
        "http.time.limit=20",  # the good pages have this limit too, however busy the machine is
        "fetcher.retries=0",
    ]
    limits.append("http.robots.503.defer.visits.retries=0")
    result = hostile.measure(tmp_path, ["--delay", "0", *(f"-D{limit}" for limit in limits)])
    assert (result["exit status"], result["good pages"]) == (0, hostile.GOOD_PAGES)
    assert result["megabytes"] < 500
