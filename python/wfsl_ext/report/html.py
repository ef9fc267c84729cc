"""A report as one page that needs no other file, no network and no script."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator
from html import escape
from importlib import resources
from pathlib import Path

from wfsl_ext.data.images.pictures import Encoded, in_colour
from wfsl_ext.report.build import Report
from wfsl_ext.report.formatting import printable
from wfsl_ext.report.plots import as_svg
from wfsl_ext.report.sections import INDENT, Plot, Section, sections, title

# A second guard, behind escaping: the browser may load and run nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_THUMBNAIL = 160


class Thumbnail(str):
    """A cell that shows a picture above its name."""

    source: str

    def __new__(cls, path: Path) -> "Thumbnail":
        cell, small = super().__new__(cls, printable(path.name)), io.BytesIO()
        picture = in_colour(Encoded(str(path), path.read_bytes()))
        picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
        picture.save(small, "JPEG")
        cell.source = _embedded("jpeg", small.getvalue())
        return cell


def _embedded(kind: str, image: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _text(tag: str, text: str, style: str = "") -> str:
    """Every string of the report reaches the page through here."""
    opening = f'{tag} class="{style}"' if style else tag
    picture = f'<img alt="" src="{text.source}">' if isinstance(text, Thumbnail) else ""
    return f"<{opening}>{picture}{escape(text)}</{tag}>"


def _row(section: Section, cells: tuple[str, ...], tag: str) -> str:
    styles = ["label"] * section.label_columns + [""] * (len(cells) - section.label_columns)
    # In a table with no header, the first cell of each row names it.
    tags = [tag if section.header or len(cells) == 1 else "th"] + [tag] * (len(cells) - 1)
    is_detail = section.layout == "headline" and cells[0].startswith(INDENT)
    opening = '<tr class="detail">' if is_detail else "<tr>"
    return f"{opening}{''.join(map(_text, tags, cells, styles))}</tr>\n"


def _elements(section: Section, draw: Callable[[Plot], bytes]) -> Iterator[str]:
    if section.title:
        yield _text("h2", section.title)
        yield _text("p", f"{section.meaning[0].upper()}{section.meaning[1:]}.")
    if section.rows:
        head = f"<thead>{_row(section, section.header, 'th')}</thead>" if section.header else ""
        body = "".join(_row(section, cells, "td") for cells in section.rows)
        yield f'<div class="wide {section.layout}"><table>{head}<tbody>{body}</tbody></table></div>'
    if section.notes:
        yield f"<ul>{''.join(_text('li', note) for note in section.notes)}</ul>"
    if section.plot:
        source = _embedded("svg+xml", draw(section.plot))
        yield f'<div class="wide"><img alt="{escape(section.title)}" src="{source}"></div>'


def page(heading: str, parts: Iterable[Section], draw: Callable[[Plot], bytes]) -> str:
    style = resources.files("wfsl_ext.report").joinpath("page.css").read_text("utf-8")
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _text("title", heading),
        f"<style>\n{style}</style>\n</head>\n<body>",
        _text("h1", heading),
        *(element for section in parts for element in _elements(section, draw)),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)


def render(report: Report) -> str:
    """It has every plot if the report has its `curves`."""
    return page(title(report), sections(report), lambda plot: as_svg(plot, report))
