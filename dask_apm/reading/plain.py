"""Plain text: a document in each file, or on each line."""

from collections.abc import Iterator

from dask_apm.reading.request import Request, counted_note
from dask_apm.reading.rows import Layout, Row, Table
from dask_apm.storage.files import READ_CHARACTERS, File, read_on

_FILES = Layout(("text", "id"))


def read_whole(file: File, reading: Request) -> Table:
    with file.text(reading.encoding) as stream:
        if len(text := stream.read(READ_CHARACTERS)) == READ_CHARACTERS:
            place = f"{file}, which is one document unless the format is 'lines',"
            text = read_on(text, stream.read, place)
    return Table(_FILES, [(file.path, -1, (text, file.name))])


def read_lines(file: File, reading: Request) -> Table:
    return Table(Layout(("text",)), _lines(file, reading))


def _lines(file: File, reading: Request) -> Iterator[Row]:
    """A blank line may stand for a missing text, so it keeps its row, except at the end."""
    origin, last, n_blank, first_blank = f"{file}, line", 0, 0, 0
    for number, line in enumerate(file.lines(reading.encoding), 1):
        if line.isspace():
            continue
        for blank in range(last + 1, number):
            n_blank, first_blank = n_blank + 1, first_blank or blank
            yield origin, blank, ("",)
        yield origin, number, (line.removesuffix("\n"),)
        last = number
    if n_blank:
        note = "kept a blank line as an empty document, so that rows follow lines"
        reading.notes.append(counted_note(note, f"{origin} {first_blank}", n_blank))
