"""Gives `inspect.signature` the parameters of the extension's functions."""

import ast
from inspect import Parameter, Signature
from typing import Any


def signature_of(function: Any, is_bound: bool) -> Signature:
    """From the text that the stubs have too. Annotations and defaults are as that writes them."""
    text, _, defaults = function.__nb_signature__[0]
    for number in range(len(defaults or ())):
        text = text.replace(f"\\{number},", f"_{number},").replace(f"\\{number})", f"_{number})")
    names = {f"_{number}": value for number, value in enumerate(defaults or ())}
    tree: Any = ast.parse(f"{text}: ...").body[0]

    def parameter(node: ast.arg, kind: Any, default: ast.expr | None = None) -> Parameter:
        value: object = Parameter.empty
        if default:
            value = (
                names[default.id] if isinstance(default, ast.Name) else ast.literal_eval(default)
            )
        annotation = ast.unparse(node.annotation) if node.annotation else Parameter.empty
        return Parameter(node.arg, kind, default=value, annotation=annotation)

    given = tree.args
    ordered: list[tuple[ast.arg, Any]] = [
        (node, Parameter.POSITIONAL_ONLY) for node in given.posonlyargs
    ]
    ordered += [(node, Parameter.POSITIONAL_OR_KEYWORD) for node in given.args]
    values = [None] * (len(ordered) - len(given.defaults)) + given.defaults
    parameters = [parameter(*each, value) for each, value in zip(ordered, values, strict=True)]
    parameters += [parameter(given.vararg, Parameter.VAR_POSITIONAL)] if given.vararg else []
    for node, value in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parameters.append(parameter(node, Parameter.KEYWORD_ONLY, value))
    parameters += [parameter(given.kwarg, Parameter.VAR_KEYWORD)] if given.kwarg else []
    return Signature(parameters[is_bound:], return_annotation=ast.unparse(tree.returns))
