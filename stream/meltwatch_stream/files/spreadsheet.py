"""Users' text in CSV files."""


def as_text(text: str | None) -> str | None:
    """Guard text that a spreadsheet would run as a formula, with the apostrophe that it expects."""
    return f"'{text}" if text and text.lstrip()[:1] in tuple("=+-@") else text
