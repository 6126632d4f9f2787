"""The compiled fast path for ShadowLogs. `_requests.pyi` describes its use."""

from libc.string cimport memchr, memcmp

cdef const char *OPENING = b"Request to run "
cdef const char *ACCEPTED = b"> was ACCEPTED"

cdef enum:
    OPENING_LENGTH = 15
    ACCEPTED_LENGTH = 14
    RARE_LETTER = 2  # where the opening has its q


def plain_requests(bytes text not None):
    cdef const char *start = text
    cdef const char *end = start + len(text)
    cdef const char *request = next_request(start, end)
    cdef const char *line_end
    cdef const char *following
    names, others = [], []
    while request < end:
        line_end = find(c"\r", request, find(c"\n", request, end))
        following = next_request(line_end, end)
        name = plain_name(request + OPENING_LENGTH, line_end) if line_end < end else None
        if name is None:
            others.append(request[: following - request])
        else:
            names.append(name)
        request = following
    return names, b"".join(others)


def request_lines(bytes text not None):
    cdef const char *start = text
    cdef const char *end = start + len(text)
    cdef const char *request = next_request(start, end)
    cdef const char *line
    cdef const char *line_end
    lines = []
    while request < end:
        line_end = find(c"\r", request, find(c"\n", request, end))
        line = request
        while line > start and line[-1] != c"\n" and line[-1] != c"\r":
            line -= 1
        lines.append(line[: line_end - line])
        request = next_request(line_end, end)
    return lines


cdef inline const char *find(char byte, const char *at, const char *end) noexcept:
    cdef const char *found = <const char *>memchr(at, byte, end - at)
    return found if found else end


cdef inline const char *next_request(const char *at, const char *end) noexcept:
    while end - at > OPENING_LENGTH:
        at = find(c"q", at + RARE_LETTER, end) - RARE_LETTER
        if end - at > OPENING_LENGTH and memcmp(at, OPENING, OPENING_LENGTH) == 0:
            return at
        at += 1
    return end


cdef bytes plain_name(const char *at, const char *end):
    """Return the name in `on NAME <ADDRESS> was ACCEPTED`, or None for any other text."""
    cdef const char *name = at + 2
    cdef const char *address_end = end - ACCEPTED_LENGTH
    cdef const char *name_end
    if address_end <= name or memcmp(at, b"on ", 3):
        return None
    if memcmp(address_end, ACCEPTED, ACCEPTED_LENGTH):
        return None
    name_end = find(c" ", name + 1, address_end)
    if name_end == name + 1 or name_end == address_end or name_end[1] != c"<":
        return None
    if find(c" ", name_end + 1, address_end) != address_end:
        return None
    if memcmp(name, b" slot", 5) == 0:
        at = name + 5
        while c"0" <= at[0] <= c"9" or at[0] == c"_":
            at += 1
        if at[0] == c"@":
            name = at
    return name[: name_end - name]
