"""Variants of many forms, and layouts that each suit only some of them."""

from tests.support.java.variants import NULL, typed

ONE = typed("int8", 1)
DOCUMENTS = [
    {"a": ONE, "b": "text", "c": {"d": typed("double", "1.5"), "e": [ONE, NULL]}},
    {"a": typed("int64", 1), "b": True, "z": typed("decimal4", "1.50")},
    {"a": "one", "c": {"d": NULL, "other": {}}},
    # A null field, an absent one, an empty object, a variant null and a SQL null all differ.
    {"a": NULL},
    {"other": ONE},
    {},
    NULL,
    None,
    {"a": {"b": ONE}, "c": [], "b": [[], ["x"]]},
    {"c": {}},
    {"c": NULL, "A": ONE, "": ONE, "a.b": ONE, "żółć": ONE},
    {"value": ONE, "typed_value": {"list": ONE}, "metadata": "x"},
    [],
    [NULL],
    [ONE, typed("int16", 1), "x", NULL, {"a": ONE}, [ONE]],
    [{"a": ONE, "b": "x"}, {}, {"a": NULL}, NULL, {"a": "one"}],
    [[ONE, ONE], [], [NULL], NULL],
    ONE,
    typed("int64", 1),
    "text",
    False,
]
OBJECT = {"a": "int8", "b": "string", "c": {"d": "double", "e": ["int8"]}}
LAYOUTS = {
    "object": OBJECT,
    "other_fields": {"b": "boolean", "z": "decimal4(9,2)"},
    "other_types": {"a": "int64", "b": [["string"]], "c": ["int8"]},
    "object_for_number": {"a": {"b": "int8"}},
    "odd_names": {"": "int8", "A": "int8", "a": "string", "a.b": "int8", "żółć": "int8"},
    "names_of_parts": {"value": "int8", "typed_value": {"list": "int8"}, "metadata": "int8"},
    "untyped_field": {"a": None, "b": "string"},
    "array": ["int8"],
    "array_of_objects": [{"a": "int8"}],
    "array_of_arrays": [["int8"]],
    "number": "int64",
    "text": "string",
    "unshredded": None,
}
