"""What a launcher's ssh, or sshd, logged about refused logins. Serialised as it stands into the public JSON."""

from msgspec import Struct

from gdrwatch.model.quotes import Quote


class Startups(Struct, frozen=True, kw_only=True):
    """The listener's title: `52 of 10-100 startups`."""

    count: int
    begin: int
    full: int
    line: Quote


class SshLog(Struct, frozen=True, kw_only=True):
    refusals: int  # clients that were cut off before the key exchange
    refusal_line: Quote | None
    drops: int  # sshd's own lines about MaxStartups
    drop_line: Quote | None
    startups: Startups | None  # the fullest that the listener was seen
    rate: int | None  # the middle number of MaxStartups, where a line gives it
    port: int | None
    busiest_source: str | None  # the address with the most connections that never logged in
    busiest_count: int
