"""Rules that replace a word, and a kernel on which their effects are known."""

from support.command import HIP

from regfix.api import Edit, Finding, Fix, Span, rule

# Scratch grows with SIZE, so editing that word is a fix with a certain effect.
BODY = """{
  volatile float kept[SIZE];
  for (int i = 0; i < n; ++i) kept[i] = x[i];
  x[0] = kept[n / 2];
}
"""
KERNEL = "__global__ void {}(float *x, int n) "
SIZED = HIP + "#define SIZE 64\n"


def replacing(name, old, *new, **options):
    @rule(name, "Replaces a word.", for_any_type=True)
    def find(function, context):
        data, span = function.file.data, function.file.span(function.body)
        start = data.find(old, span.start, span.end)
        if start >= 0:
            word = Span(span.path, start, start + len(old))
            fixes = (Fix(text.decode(), (Edit.replace(word, text),), **options) for text in new)
            yield Finding(word, "it is large", tuple(fixes))

    return find
