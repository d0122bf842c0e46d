"""Small documents of each format, written out byte by byte."""

import io
import zipfile


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, body in members.items():
            archive.writestr(name, body)
    return file.getvalue()


def pdf(*pages, title="", link=None, locked=False, repeats=1):
    """One line of text on each page; `link` covers it. `locked` asks for a password that nobody has.

    Each page draws its line `repeats` times, which costs the file only a reference each.
    """
    annotation = f"/Annots[<</Subtype/Link/Rect[0 690 600 720]/A<</S/URI/URI({link})>>>>]" if link else ""
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<</Title<FEFF{title.encode('utf-16-be').hex()}>/Author(Ada)>>",
        f"<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>",
    ]
    for text in pages:
        stream = f"BT /F 12 Tf 72 700 Td ({text}) Tj ET"
        contents = f"{len(objects) + 2} 0 R " * repeats
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents[{contents}]{annotation}"
            "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
            f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        ]
    file, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, source in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{source}\nendobj\n"
    lock = "/Encrypt 4 0 R/ID[<00><00>]" if locked else ""
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R/Info 3 0 R{lock}>>"
    return f"{file}{table}{trailer}\nstartxref\n{len(file)}\n%%EOF".encode()


_OPEN_XML = "http://schemas.openxmlformats.org"
_RELATIONS = f"{_OPEN_XML}/officeDocument/2006/relationships"
_PACKAGE = f'xmlns="{_OPEN_XML}/package/2006/relationships"'


def _relationship(kind, target, mode="Internal"):
    return (
        f"<Relationships {_PACKAGE}>"
        f'<Relationship Id="r1" Type="{_RELATIONS}/{kind}" Target="{target}" TargetMode="{mode}"/>'
        "</Relationships>"
    )


def docx(*paragraphs, link="http://example.org/"):
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
    body += '<w:p><w:hyperlink r:id="r1"><w:r><w:t>more</w:t></w:r></w:hyperlink></w:p>'
    names = f'xmlns:w="{_OPEN_XML}/wordprocessingml/2006/main" xmlns:r="{_RELATIONS}"'
    return zipped(
        {
            "_rels/.rels": _relationship("officeDocument", "word/document.xml"),
            "word/document.xml": f"<w:document {names}><w:body>{body}</w:body></w:document>",
            "word/_rels/document.xml.rels": _relationship("hyperlink", link, "External"),
        }
    )


def xlsx(rows, sheets=1, text="cell"):
    """Each row has ten cells, which all refer to one shared string."""
    names = f'xmlns="{_OPEN_XML}/spreadsheetml/2006/main" xmlns:r="{_RELATIONS}"'
    row = "".join(f'<c r="{column}#" t="s"><v>0</v></c>' for column in "ABCDEFGHIJ")
    data = "".join(f'<row r="#">{row}</row>'.replace("#", str(n + 1)) for n in range(rows))
    parts = [f"worksheets/{n}.xml" for n in range(sheets)]
    listed = "".join(f'<sheet name="s{n}" sheetId="{n + 1}" r:id="{name}"/>' for n, name in enumerate(parts))
    members = {
        f"xl/{name}": f"<worksheet {names}><sheetData>{data}</sheetData></worksheet>" for name in parts
    }
    kinds = dict.fromkeys(parts, "worksheet") | {"sharedStrings.xml": "sharedStrings"}
    related = "".join(
        f'<Relationship Id="{n}" Type="{_RELATIONS}/{k}" Target="{n}"/>' for n, k in kinds.items()
    )
    return zipped(
        {
            "_rels/.rels": _relationship("officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": f"<workbook {names}><sheets>{listed}</sheets></workbook>",
            "xl/_rels/workbook.xml.rels": f"<Relationships {_PACKAGE}>{related}</Relationships>",
            "xl/sharedStrings.xml": f"<sst {names}><si><t>{text}</t></si></sst>",
            **members,
        }
    )


def open_document(kind, body):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "text", "table")
    )
    body = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "content.xml": f"<office:document-content {names}>{body}</office:document-content>",
        }
    )


def atom(*entries, attributes=""):
    body = "".join(f"<entry>{entry}</entry>" for entry in entries)
    return f'<feed xmlns="http://www.w3.org/2005/Atom" {attributes}><title>News</title>{body}</feed>'.encode()
