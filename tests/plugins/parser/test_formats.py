import io
import zipfile
from importlib.util import find_spec

import pytest

from cobnut.core.testing import make_plugin
from cobnut.extension_points import Content, ParseError, PluginError
from cobnut.plugins.parser import extras, office, tika
from support import need

from .documents import atom, docx, open_document, pdf, xlsx, zipped

URL = "http://site.test/files/it"


def parse(plugin, body, content_type="", settings=None):
    module = {"feed": "feedparser", "parse-office": "anydoc"}.get(plugin)
    need(module is None or find_spec(module), f"the extra of {plugin}")
    result = make_plugin(plugin, settings).parse(Content(URL, body, content_type))
    return list(result) if plugin == "parse-zip" else result


def reason(plugin, body):
    with pytest.raises(ParseError) as raised:
        parse(plugin, body)
    return raised.value.reason


def links(document):
    return [(link.url, link.anchor) for link in document.outlinks]


def test_text_and_the_urls_in_it():
    text = "Café (see http://a.test/x_(y)), [b](https://b.test/z).\nhttp://[bad"
    document = parse("parse-text", text.replace("\n", "\r\n").encode("utf-16"), "text/plain")
    assert document.text == text
    assert links(document) == [("http://a.test/x_(y)", ""), ("https://b.test/z", "")]


def test_xml_gives_its_text():
    body = (
        '<?xml version="1.0" encoding="iso-8859-1"?><a x="1"><!-- <n>o --><b>é &amp;</b><![CDATA[<c>]]></a>'
    )
    assert parse("parse-text", body.encode("latin-1"), "application/xml").text == "é &\n<c>"


def test_pdf():
    document = parse("parse-pdf", pdf("First page", "Second page", title="Résumé", link="next.html"))
    assert (document.title, document.text) == ("Résumé", "First page\n\nSecond page")
    assert links(document)[0] == ("http://site.test/files/next.html", "First page")
    assert document.metadata == {"author": "Ada", "pages": 2}
    assert links(parse("parse-pdf", pdf("See http://a.test/."))) == [("http://a.test/", "")]


def test_pdf_page_limit():
    document = parse("parse-pdf", pdf("a", "b", "c"), settings={"parser.pdf.max.pages": 2})
    assert (document.text, document.truncated) == ("a\n\nb", "pages")


def test_a_pdf_keeps_the_pages_that_can_be_read():
    document = parse("parse-pdf", pdf("a", "b").replace(b"7 0 R]", b"9 9 R]"))
    assert (document.text, document.truncated) == ("a", "corrupt page")


def test_unreadable_pdfs():
    assert reason("parse-pdf", pdf("secret", locked=True)) == "encrypted PDF"
    assert reason("parse-pdf", b"%PDF-1.4 and nothing else") == "corrupt PDF"
    assert reason("parse-pdf", b"") == "corrupt PDF"


def test_atom_links_follow_xml_base_and_rel():
    entry = '<title>One</title><link rel="self" href="1.atom"/><link href="posts/1"/>'
    entry += '<content type="html">&lt;p>a&lt;/p>b</content>'
    feed = parse("feed", atom(entry, "<id>tag:x,2020:2</id>", attributes='xml:base="/blog/"'))
    assert (feed.title, feed.text) == ("News", "One\na\nb")
    assert links(feed) == [("http://site.test/blog/posts/1", "One")]


def test_sloppy_rss():
    items = "<item><title>Q & A</title><link> /1 </link><enclosure url='/1.mp3'/></item>"
    items += "<item><guid>http://site.test/2</guid><description>é</description></item>"
    body = f'\n\n<?xml version="1.0" encoding="iso-8859-1"?><rss version="2.0"><channel>{items}'
    feed = parse("feed", body.encode("latin-1"))
    assert links(feed) == [("http://site.test/1", "Q & A"), ("http://site.test/2", "")]
    assert feed.text == "Q & A\né"


def test_a_feed_reads_no_file_and_expands_no_entity(tmp_path):
    (secret := tmp_path / "secret.xml").write_bytes(atom("<title>secret</title>"))
    assert reason("feed", bytes(secret)) == "not a feed"
    doctype = f'<!DOCTYPE feed [\n<!ENTITY a "{"x" * 10_000}">\n<!ENTITY b SYSTEM "{secret.as_uri()}">\n]>'
    feed = parse("feed", doctype.encode() + atom(f"<title>{'&a;' * 1000}&b;</title>"))
    assert len(feed.text) < 10_000
    assert "secret" not in feed.text


def test_zip_members():
    archive, *members = parse(
        "parse-zip", zipped({"d/": "", "d/é #1.txt": "a", "__MACOSX/._x": "", "b": "b"})
    )
    assert (archive.text, archive.truncated) == ("d/é #1.txt\nb", None)
    assert [(m.url, m.body) for m in members] == [(f"{URL}#d/%C3%A9%20%231.txt", b"a"), (f"{URL}#b", b"b")]


def test_a_zip_over_the_limit_keeps_what_fits():
    body = zipped({"a": "a" * 60, "b": "b" * 60, "c": "c"})
    archive, *members = parse("parse-zip", body, settings={"parser.zip.max.bytes": 100})
    assert (archive.truncated, [member.url[-1] for member in members]) == ("zip too large", ["a", "c"])


def test_zip_bombs():
    assert reason("parse-zip", zipped({"zeros": bytes(40_000_000)})) == "zip bomb"
    nested = zipped({"zeros": bytes(1_000_000)})
    for _ in range(3):
        nested = zipped({f"{number}.zip": nested for number in range(10)})
    assert reason("parse-zip", nested) == "zip bomb"


def test_unreadable_zips():
    body = zipped({"a": bytes(100_000)})
    flags = body.index(b"PK\1\2") + 8
    assert reason("parse-zip", body[:-10]) == "corrupt zip"
    assert reason("parse-zip", body.replace((100_000).to_bytes(4, "little"), b"\1\0\0\0")) == "corrupt zip"
    assert reason("parse-zip", body[:flags] + b"\1" + body[flags + 1 :]) == "encrypted zip"
    assert reason("parse-zip", zipped({"a": "a"}, zipfile.ZIP_BZIP2)) == "unsupported zip compression"


def test_word():
    document = parse("parse-office", docx("One", "Two", link="http://a.test/"))
    assert (document.text, links(document)) == ("One\nTwo\nmore", [("http://a.test/", "more")])
    assert parse("parse-office", rb"{\rtf1 Caf\'e9\par Two}").text == "Café\nTwo"


def test_open_document():
    body = '<text:h text:outline-level="1">Plan</text:h>'
    body += "<text:list><text:list-item><text:p>Dig</text:p></text:list-item></text:list>"
    document = parse("parse-office", open_document("text", body))
    assert (document.title, document.text) == ("Plan", "Plan\nDig")
    cells = "".join(f"<table:table-cell><text:p>{text}</text:p></table:table-cell>" for text in "ab")
    sheet = open_document(
        "spreadsheet", f"<table:table><table:table-row>{cells}</table:table-row></table:table>"
    )
    assert parse("parse-office", sheet).text == "a b"


def test_unreadable_documents():
    assert reason("parse-office", docx("One")[:200]) == "corrupt document"
    assert reason("parse-office", docx("x" * 40_000_000)) == "zip bomb"


def test_a_workbook_of_too_many_cells_is_refused_by_counting_them():
    office._refuse_huge_workbook(xlsx(1000, sheets=13), 128)
    with pytest.raises(MemoryError):
        office._refuse_huge_workbook(xlsx(1000, sheets=14), 128)


def test_an_endless_text_is_cut():
    document = parse("parse-office", xlsx(110, text="x" * 30_000))
    assert (len(document.text), document.truncated) == (32_000_000, "text length")


def test_without_the_extras(monkeypatch):
    for module in (extras, tika):
        monkeypatch.setattr(module, "find_spec", lambda name: None)
    with pytest.raises(PluginError, match=r"pip install 'cobnut\[office\]'"):
        make_plugin("parse-office")
    assert [parser.__name__ for parser in tika.cobnut_extensions()] == ["PdfParser", "TextParser"]


@pytest.mark.parametrize(
    ("title", "expected"), [(" Nuts &amp; bolts", "Nuts & bolts"), ("", "Plan"), ("<", "Plan")]
)
def test_an_office_files_own_title_comes_first(title, expected):
    def titled(document, part):
        with zipfile.ZipFile(body := io.BytesIO(document), "a") as archive:
            archive.writestr(
                part, f'<p xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>{title}</dc:title></p>'
            )
        return parse("parse-office", body.getvalue()).title

    assert (
        titled(open_document("text", '<text:h text:outline-level="1">Plan</text:h>'), "meta.xml") == expected
    )
    assert titled(docx("Text"), "docProps/core.xml") == expected.replace("Plan", "")
