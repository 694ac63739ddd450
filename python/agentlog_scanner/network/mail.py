"""smtplib. To send a message is the effect; to connect and sign in is not, and is done anew."""

from __future__ import annotations

import re
import smtplib
from typing import Any

from .. import context, past, patch
from ..observations import lose_sight
from ..world import effects

# What is made up anew each time that a message is composed.
_MADE_UP = re.compile(r"(?im)^(date|message-id):.*$|={15}\d+==")
# What a server would answer, for a replay, which has none.
_ANSWERS = {"connect": 220, "starttls": 220, "login": 235, "docmd": 221, "ehlo": 250, "helo": 250}
_ANSWERS |= {"ehlo_or_helo_if_needed": 250, "noop": 250}


def _send_message(
    original: patch.Around,
    server: Any,
    from_addr: Any,
    to_addrs: Any,
    msg: Any,
    *args: Any,
    **options: Any,
) -> Any:
    lose_sight("it sent mail", "network")
    text = msg.decode("latin-1") if isinstance(msg, bytes) else str(msg)
    detail = (from_addr, to_addrs, _MADE_UP.sub("", text))
    effect = effects.begin("network", "send mail", f"mail to {to_addrs}", "", detail)
    if effect is not None and effect.outcome is not None:
        return effect.served()
    if past.is_exact_replay():
        raise ConnectionRefusedError("the log has no such mail")
    if effect is not None:
        effect.declare()
    try:
        with past.under_way():
            refused = original(server, from_addr, to_addrs, msg, *args, **options)
    except BaseException as error:
        if effect is not None:
            is_refused = isinstance(
                error, smtplib.SMTPResponseException | smtplib.SMTPRecipientsRefused
            )
            effects.fail(effect, error, not_done=is_refused)
        raise
    if effect is not None:
        effects.end(effect, {"value": refused}, success=True)
    return refused


def _talk(original: patch.Around, /, *args: Any, **options: Any) -> Any:
    with past.under_way():
        return original(*args, **options)


def _answer_in_replay(original: patch.Around, /, *args: Any, **options: Any) -> Any:
    if context.options.replay:
        return _ANSWERS[original.__name__], b""
    return original(*args, **options)


def adapt(module: Any) -> None:
    patch.wrap(module.SMTP, "sendmail", _send_message)
    patch.before(module.SMTP, "data", lambda *_: past.cannot_serve("network", "send mail"))
    patch.wrap(module.SMTP, "send", _talk)
    for name in _ANSWERS:
        patch.wrap(module.SMTP, name, _answer_in_replay)
