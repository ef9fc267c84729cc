"""A report as one page that needs no other file, no network and no script."""

import base64
from collections.abc import Callable, Iterable
from html import escape
from importlib import resources

from matplotlib.axes import Axes

from wfsl_ext.report import plots, wording
from wfsl_ext.report.phrases import printable
from wfsl_ext.report.summary import Report

# A second guard, behind escaping: the browser may load and run nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _text(tag: str, text: str, style: str = "") -> str:
    """Every string of the report reaches the page through here."""
    opening = f'{tag} class="{style}"' if style else tag
    return f"<{opening}>{escape(text)}</{tag}>"


def _heading(title: str, meaning: str) -> str:
    return _text("h2", title) + _text("p", f"{meaning[0].upper()}{meaning[1:]}.")


def _verdict(report: Report) -> str:
    lines = (f"{_text('dt', name)}{_text('dd', text)}\n" for name, text in wording.verdict(report))
    return f'<dl class="verdict">\n{"".join(lines)}</dl>'


def _headline(report: Report) -> str:
    rows = (
        ('<tr class="detail">' if line.is_detail else "<tr>")
        + f"{_text('th', line.name)}{_text('td', line.value, 'value')}{_text('td', line.meaning)}"
        + "</tr>\n"
        for line in wording.headline(report)
    )
    return f'<table class="headline">\n{"".join(rows)}</table>'


def _section(section: wording.Section) -> str:
    others = "" if section.has_numbers else "words"

    def row(tag: str, cells: Iterable[str]) -> str:
        marked = (
            _text(tag, cell, "label" if column < section.label_columns else others)
            for column, cell in enumerate(cells)
        )
        return f"<tr>{''.join(marked)}</tr>\n"

    if not section.rows:
        return ""
    body = "".join(row("td", cells) for cells in section.rows)
    return (
        f'{_heading(section.title, section.meaning)}\n<div class="wide"><table>\n'
        f"<thead>{row('th', section.header)}</thead>\n<tbody>{body}</tbody></table></div>"
    )


def _plot(
    draw: Callable[[Report, Axes], None], report: Report, height: float, title: str, meaning: str
) -> str:
    image = base64.b64encode(plots.as_svg(draw, report, height)).decode()
    source = f"data:image/svg+xml;base64,{image}"
    picture = f'<div class="wide"><img alt="{escape(title)}" src="{source}"></div>'
    return f"{_heading(title, meaning)}\n{picture}"


def _radii_plot(report: Report) -> str:
    if report.per_class[0].nearest is None:
        return ""
    meaning = (
        "a dot for each class, with the weakest named; wide and crowded classes lie at the upper "
        "left"
    )
    return _plot(plots.radii_against_margins, report, 4.6, "Radii against margins", meaning)


def _confusion_plot(report: Report) -> str:
    if report.curves is None or not report.curves.confusions.labels:
        return ""
    shown = len(report.curves.confusions.labels)
    which = "" if shown == report.classes else f", for the {shown} classes most often confused"
    meaning = f"the percentage of each true class's queries{which}"
    return _plot(plots.confusions, report, 2 + 0.3 * shown, "Confusions", meaning)


def render(report: Report) -> str:
    """The page. It has every plot if the report has its `curves`."""
    notes = "".join(_text("li", printable(note)) for note in report.notes)
    paper_title, paper_sentence = wording.papers_formula(report)
    parts = [
        _text("h1", wording.title(report)),
        _verdict(report),
        _heading("The figures", wording.task(report)),
        _headline(report),
        f"<ul>{notes}</ul>" if notes else "",
        _plot(
            plots.against_shots,
            report,
            4.2,
            "Accuracy against shots",
            f"for {report.ways:,}-way tasks, measured as far as the smallest class allows; the "
            "bound is for other queries than the accuracy, so by chance it can lie above it",
        ),
        _section(wording.labels_to_collect(report)),
        _radii_plot(report),
        _confusion_plot(report),
        _section(wording.confusions(report)),
        _section(wording.classes(report)),
        _text("h2", paper_title) + _text("p", paper_sentence),
    ]
    style = resources.files("wfsl_ext.report").joinpath("page.css").read_text("utf-8")
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _text("title", wording.title(report)),
        f"<style>\n{style}</style>\n</head>\n<body>",
        *filter(None, parts),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)
