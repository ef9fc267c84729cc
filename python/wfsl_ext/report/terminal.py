"""Shows a report in a terminal. Every string goes in as `Text`, so that none is read as markup."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from wfsl_ext.report import wording
from wfsl_ext.report.phrases import printable
from wfsl_ext.report.summary import Report


def _table(*columns: Column, show_header: bool = True) -> Table:
    return Table(*columns, box=None, show_header=show_header, pad_edge=False, header_style="")


def _verdict(report: Report) -> Table:
    table = _table(Column(no_wrap=True, style="bold"), Column(overflow="fold"), show_header=False)
    for name, sentences in wording.verdict(report):
        table.add_row(Text(name), Text(sentences))
    return table


def _headline(report: Report) -> Table:
    table = _table(Column(no_wrap=True), Column(no_wrap=True), Column(), show_header=False)
    for name, value, meaning, is_detail in wording.headline(report):
        table.add_row(Text("  " * is_detail + name), Text(value), Text(meaning))
    return table


def _show_section(section: wording.Section, console: Console) -> None:
    left = section.label_columns if section.has_numbers else len(section.header)
    table = _table(
        *(Column(name, overflow="fold") for name in section.header[:left]),
        *(Column(name, justify="right") for name in section.header[left:]),
    )
    for row in section.rows:
        table.add_row(*map(Text, row))
    console.print()
    console.print(Text.assemble((section.title, "bold"), f" ({section.meaning})"))
    console.print(table)


def show(report: Report, console: Console) -> None:
    console.print(Text(wording.title(report)), style="bold")
    console.print()
    console.print(_verdict(report))
    console.print()
    for line in (wording.task(report), *report.notes):
        console.print(Text(printable(line)))
    console.print()
    console.print(_headline(report))
    for part in (wording.labels_to_collect, wording.classes, wording.confusions):
        section = part(report)
        if section.rows:
            _show_section(section, console)
    title, sentence = wording.papers_formula(report)
    console.print()
    console.print(Text.assemble((title, "bold"), f": {sentence}"))
