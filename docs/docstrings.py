"""An extension for the API reference, whose parser takes only "Examples:" sections for code."""

import griffe


class Examples(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
