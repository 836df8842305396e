"""Builds elements. A string is always text, so nothing of the user's can become markup."""

from xml.etree.ElementTree import Element

Child = Element | str | None


def tag(name: str, /, *children: Child, **attributes: object) -> Element:
    """`name` may carry classes, as in `td.number`. In an attribute's name, `_` stands for `-`."""
    name, *classes = name.split(".")
    element = Element(name, {k.replace("_", "-"): str(v) for k, v in attributes.items()})
    if any(classes):
        element.set("class", " ".join(filter(None, classes)))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def prose(text: str) -> list[Child]:
    """Messages put code between backticks."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return [text]
    return [tag("code", part) if index % 2 else part for index, part in enumerate(parts)]
