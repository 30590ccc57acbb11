"""From a report as a RIS exports it to plain lines of text."""

import html
import re
import unicodedata

_HL7_BREAK = re.compile(r"\\(?:\.br|\.sp ?\d{0,2}|X0D0A|X0D\\\\X0A|X0[AD])\\", re.IGNORECASE)
_HL7_ESCAPE = re.compile(r"\\(?:[EFHNRST]|\.[a-z]{2}[ +-]{0,2}\d{0,3}|X[0-9A-F]{2,8})\\")
_HL7_REPEAT = re.compile(r"~(?! ?\d+\.?\d* ?[a-z%]{1,2}\b)")
_RTF_TABLE = re.compile(r"\{\\(?:fonttbl|colortbl|\*)(?:[^{}]|\{[^{}]{0,200}\}){0,500}+\}")
_RTF_WORD = re.compile(r"\\([a-z]{1,32})-?\d{0,10} ?")
_HIDDEN = re.compile(r"<(?:style|script|title|!--|!doctype)\b[^<]*", re.IGNORECASE)
_NEXT_CELL = re.compile(r":?(?:</[a-z]{1,6}>){0,3}</t[dh]>\s{0,50}<td\b", re.IGNORECASE)
_TAG = re.compile(r"</?([a-z][a-z0-9:]{0,15})(?:\s[^<>=]{0,30}=[^<>]{0,1000}|\s?/)?>", re.IGNORECASE)
_TAG_TEXT = {
    **dict.fromkeys(("b", "i", "u", "em", "strong", "span", "font", "a"), ""),
    **dict.fromkeys(("br", "div", "tr"), "\n"),
    **dict.fromkeys(("p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "table"), "\n\n"),
    "li": "\n- ",
}
_SIGNS = {"‐‑‒–—−•·●▪◦": "-", "’‘": "'", "“”": '"', "⁄": "/", "\u00ad\u200b\ufeff": ""}
_ASCII_SIGNS = str.maketrans({sign: plain for signs, plain in _SIGNS.items() for sign in signs})


def plain_text(report: str) -> str:
    """The report without the markup of HL7, RTF or simple HTML, and with ASCII dashes, quotes and spaces."""
    if report.startswith("{\\rtf"):
        report = _RTF_TABLE.sub("", report.replace("\r", "").replace("\n", " "))
        report = _RTF_WORD.sub(lambda word: "\n" if word[1] in ("par", "line") else "", report)
    if "\\" in report:
        report = _HL7_ESCAPE.sub(" ", _HL7_BREAK.sub("\n", report)).replace("\\r", "").replace("\\n", "\n")
    if "~" in report:
        report = _HL7_REPEAT.sub("\n", report)
    if "<" in report:
        report = _NEXT_CELL.sub(": <td", _HIDDEN.sub("", report))
        report = _TAG.sub(lambda tag: _TAG_TEXT.get(tag[1].lower(), " "), report)
    if "&" in report:
        report = re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), report)
    if not report.isascii():
        report = unicodedata.normalize("NFKC", report.replace("½", " 1/2")).translate(_ASCII_SIGNS)
    return report.replace("_x000D_", "")  # a carriage return, as Excel saves it
