"""Expressions: Jinja's syntax over JSON values, with exact arithmetic.

Jinja parses the text, but no template is ever rendered. Each node that is on a short list becomes a plain
function of the record, and anything else is refused. No value is asked for a Python attribute and nothing
that comes from a record is called, so there is no way out of the sandbox to guard.
"""

from crossdock.mapping import budget
from crossdock.mapping.expressions.syntax import parse
from crossdock.mapping.expressions.terms import compile_condition, compile_term, note_texts
from crossdock.mapping.scope import BROKEN, Compiled, Scope
from crossdock.mapping.site import Site

__all__ = ["compile_expression"]


def compile_expression(text: str, scope: Scope, site: Site, *, is_condition: bool, gives_text: bool) -> Compiled:
    try:
        tree = parse(text)
    except ValueError as error:
        site.report(str(error))
        return BROKEN
    budget.renew()
    if is_condition:
        return Compiled(compile_condition(tree, scope, site))
    term = compile_term(tree, scope, site)
    if gives_text:
        note_texts(tree, scope)
    return Compiled(term.read, term.known)
