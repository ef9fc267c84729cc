"""A report as one page that needs no other file, no network and no script."""

import base64
from collections.abc import Iterator
from html import escape
from importlib import resources

from wfsl_ext.report.build import Report
from wfsl_ext.report.plots import as_svg
from wfsl_ext.report.sections import INDENT, Section, sections, title

# A second guard, behind escaping: the browser may load and run nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _text(tag: str, text: str, style: str = "") -> str:
    """Every string of the report reaches the page through here."""
    opening = f'{tag} class="{style}"' if style else tag
    return f"<{opening}>{escape(text)}</{tag}>"


def _row(section: Section, cells: tuple[str, ...], tag: str) -> str:
    styles = ["label"] * section.label_columns + [""] * (len(cells) - section.label_columns)
    # In a table with no header, the first cell of each row names it.
    tags = [tag if section.header else "th"] + [tag] * (len(cells) - 1)
    is_detail = section.layout == "headline" and cells[0].startswith(INDENT)
    opening = '<tr class="detail">' if is_detail else "<tr>"
    return f"{opening}{''.join(map(_text, tags, cells, styles))}</tr>\n"


def _elements(section: Section, report: Report) -> Iterator[str]:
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
        image = base64.b64encode(as_svg(section.plot, report)).decode()
        source = f"data:image/svg+xml;base64,{image}"
        yield f'<div class="wide"><img alt="{escape(section.title)}" src="{source}"></div>'


def render(report: Report) -> str:
    """The page. It has every plot if the report has its `curves`."""
    style = resources.files("wfsl_ext.report").joinpath("page.css").read_text("utf-8")
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _text("title", title(report)),
        f"<style>\n{style}</style>\n</head>\n<body>",
        _text("h1", title(report)),
        *(element for section in sections(report) for element in _elements(section, report)),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)
