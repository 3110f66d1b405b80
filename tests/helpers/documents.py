"""PDF and Word files, written here byte by byte so that no reader's own library makes them."""

import io
import zipfile
import zlib
from xml.sax.saxutils import escape

_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def pdf_bytes(pages):
    """A page is a list of lines, of which an empty one leaves a gap.

    A line may also be (x, y, text) or (x, y, text, size), on a page of 600 × 800 points.
    """
    return pdf_of_streams([zlib.compress(_drawn(page)) for page in pages])


def _drawn(page):
    commands = []
    for number, line in enumerate(page):
        x, y, text, size = (
            *((72, 700 - 12 * number, line) if isinstance(line, str) else line),
            10,
        )[:4]
        commands.append(f"BT /F {size} Tf {x} {y} Td <{text.encode('cp1252').hex()}> Tj ET")
    return "\n".join(commands).encode()


def scanned_pdf(*text_pages, stamp=""):
    """With a picture of a page after the `text_pages`."""
    picture = b"q 600 0 0 800 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G ID \x00\xff EI Q\n"
    streams = [*map(_drawn, text_pages), picture + _drawn([(400, 20, stamp)])]
    return pdf_of_streams(list(map(zlib.compress, streams)))


def encrypted_pdf():
    """Its keys fit no password."""
    keys = f"/O <{'12' * 32}> /U <{'34' * 32}>"
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -44 {keys} >> /ID [<56> <56>]"
    return pdf_of_streams([zlib.compress(_drawn(["Owls hunt"]))], lock)


def pdf_of_streams(streams, trailer=""):
    """Each is a page's deflated content."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(streams)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(streams)} >>".encode(),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for stream in streams:
        page = (
            b"/Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources <</Font <</F 3 0 R>>>>"
        )
        objects.append(b"<< %s /Contents %d 0 R >>" % (page, len(objects) + 2))
        header = b"<< /Length %d /Filter /FlateDecode >>" % len(stream)
        objects.append(b"%s\nstream\n%s\nendstream" % (header, stream))
    content, places = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(content)
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    end = f"trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{len(content)}\n%%EOF\n"
    return content + b"xref\n0 %d\n" % size + places + end.encode()


def word_bytes(paragraphs):
    return word_of_parts(document="".join(f"<p>{run(text)}</p>" for text in paragraphs))


def run(text):
    return f'<r><t xml:space="preserve">{escape(text)}</t></r>'


def word_of_parts(**parts):
    """Each is the XML inside its root."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, inside in parts.items():
            archive.writestr(f"word/{name}.xml", f'<{name} xmlns="{_WORD}">{inside}</{name}>')
    return content.getvalue()
