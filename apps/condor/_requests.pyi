def plain_requests(text: bytes) -> tuple[list[bytes], bytes]:
    """Take the lines `Request to run on NAME <ADDRESS> was ACCEPTED` that are exactly so.

    Returns their names as `shadow._REQUEST` captures them, and the text that is left for that
    pattern: every other request, with all that follows it up to the next.
    """

def request_lines(text: bytes) -> list[bytes]:
    """As `shadow.request_lines`."""
