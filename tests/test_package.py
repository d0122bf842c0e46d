"""The package works when it is installed, and the first things that a user tries do what the docs say."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from support import ROOT, html


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_works_outside_the_checkout(source, serve, tmp_path):
    clone, venv = tmp_path / "clone", tmp_path / "venv"
    for name in ("core", "extension_points", "plugins", "conf"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, clone)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        run(
            "sh",
            "-c",
            "git init && git add . && git -c user.name=t -c user.email=t@example.org commit -m t",
            cwd=clone,
        )
        requirement = f"git+{clone.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", requirement)
    shutil.rmtree(clone)
    # The libraries are borrowed. A path added this way does not run the hook that finds the checkout.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert str(venv) in run(venv / "bin/python", "-c", "import cobnut.core; print(cobnut.core)", cwd=tmp_path)
    site = serve({"/": html("Home", "hazel")})
    run(venv / "bin/cobnut", "crawl", "-s", site.url(), "crawl", "--delay", 0, cwd=tmp_path)
    assert site.url() in run(venv / "bin/cobnut", "search", "crawl", "hazel", cwd=tmp_path)
    packaged = {path.relative_to(packages / "cobnut") for path in (packages / "cobnut").rglob("*")}
    for name in ("core", "extension_points", "plugins", "conf"):
        files = {path.relative_to(ROOT) for path in (ROOT / name).rglob("*.*")}
        # Tests that run meanwhile write bytecode, under temporary names too.
        assert {path for path in files if "__pycache__" not in path.parts} <= packaged


def test_the_demo(serve, tmp_path):
    demo, environment = ROOT / "docs/examples/demo.py", os.environ | {"TMPDIR": str(tmp_path)}
    output = run(sys.executable, demo, env=environment)
    assert "1. Cooking with nuts" in output
    assert "Disallow: /private/" in output
    site = serve({"/": html("Orchard news", "text")})
    assert "1. Orchard news" in run(sys.executable, demo, site.url(), env=environment)


@pytest.mark.parametrize("page", ["README.md", "docs/quickstart.md"])
def test_the_examples_run(page, serve, tmp_path):
    pages = {
        "/": html("Home", "hazel", "/trees", "/a.pdf"),
        "/trees": html("Trees", "Some words on a hazel."),
    }
    site = serve(pages)
    text = (ROOT / page).read_text().replace("https://example.org", site.origin)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    environment = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    output = ""
    for language, code in blocks:
        if language == "sh":
            code = "\n".join(line for line in code.splitlines() if not re.match("pip |make |cobnut ui", line))
        shell = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        output += run(*shell, code, cwd=tmp_path, env=environment)
    assert site.url("/trees") in output


def test_links_in_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
