"""What to say about a file that did not arrive whole."""

import codecs

WEB_PAGE = "the file is a web page, not data: the download failed; delete it and fetch it again"


def is_web_page(head: bytes) -> bool:
    start = head.removeprefix(codecs.BOM_UTF8).lstrip().lower()
    return start.startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--"))


def damaged(cause: object) -> str:
    # A parser's own message may span lines, or repeat control codes from the file.
    words = "".join(c if c.isprintable() else " " for c in str(cause)[:120]).strip()
    return (
        f"the file is damaged or cut short ({words or type(cause).__name__}); if it was "
        "downloaded, the download failed: delete it and fetch it again"
    )
