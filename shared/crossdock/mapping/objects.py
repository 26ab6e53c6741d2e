"""Compiles a `fields` block into the function that builds its object."""

from collections.abc import Callable, Mapping

from crossdock.mapping import currencies, inlining
from crossdock.mapping.kinds import Kind, Many, Struct, is_single
from crossdock.mapping.scope import Compiled, Known, no_such_field, one_of
from crossdock.mapping.site import Site
from crossdock.mapping.targets import Branch, Leaf, Target, arrange, in_order

# Takes a rule and its place, the kind that it must give, and whether the entity requires a value.
CompileLeaf = Callable[[Leaf, Kind, bool], Compiled]


def compile_object(fields: Mapping[str, object], kind: Kind, site: Site, compile_leaf: CompileLeaf) -> Compiled:
    root, homeless = arrange(fields, site)
    compiled = _object(root, kind, compile_leaf)
    for leaf in homeless:
        compile_leaf(leaf, None, False)
    return compiled


def _target(target: Target, kind: Kind, is_required: bool, compile_leaf: CompileLeaf) -> Compiled:
    if isinstance(target, Leaf):
        return compile_leaf(target, kind, is_required)
    read, known = (_list if target.is_list else _object)(target, kind, compile_leaf)
    return Compiled(inlining.unless_empty(read), known)


def _object(branch: Branch, kind: Kind, compile_leaf: CompileLeaf) -> Compiled:
    _check_object(branch, kind)
    struct = kind if isinstance(kind, Struct) else Struct("", {}, ())
    members = {
        name: _target(target, struct.fields.get(name), name in struct.required, compile_leaf)
        for name, target in branch.members.items()
    }
    shape = {name: member.known.shape for name, member in members.items()}
    build = inlining.builder({name: member.read for name, member in members.items()})
    # The plan checks the entity's own currency, so that its builder can still be taken apart into columns.
    is_inner = "currency" in struct.fields and "extra" not in struct.fields
    return Compiled(currencies.with_own_currency(build) if is_inner else build, Known(shape=shape))


def _check_object(branch: Branch, kind: Kind) -> None:
    if isinstance(kind, Many):
        branch.site.report('this is a list. Fill it with "from" and "fields", or name a position such as 0.')
    elif is_single(kind):
        branch.site.report("the entity has a single value here, with no fields of its own. Give it one rule.")
    elif isinstance(kind, Struct):
        for name, target in branch.members.items():
            if name not in kind.fields:
                target.site.report(no_such_field(kind, name))
        for name in kind.required:
            if name not in branch.members:
                branch.site.report(f'{kind.title} requires "{name}", which has no rule. Add one.')


def _list(branch: Branch, kind: Kind, compile_leaf: CompileLeaf) -> Compiled:
    if kind is not None and not isinstance(kind, Many):
        branch.site.report("the entity has no list here. Remove the position from the path.")
    element = kind.element if isinstance(kind, Many) else None
    members = {step: _target(each, element, False, compile_leaf) for step, each in in_order(branch).items()}
    build = inlining.builder({step: member.read for step, member in members.items()})
    known = one_of([member.known for member in members.values()]).listed
    return Compiled(lambda record, frame: list(build(record, frame).values()), known)
