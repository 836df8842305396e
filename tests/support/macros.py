"""Short files whose macros are costly to expand."""


def doubling(levels=20):
    """A kernel with one plain `pow`, and one whose exponent expands to 2 ** `levels` terms."""
    macros = "".join(f"#define M{n + 1} (M{n} + M{n})\n" for n in range(levels))
    body = f"b[0] = pow(a[0], 2.0) + pow(a[0], M{levels});"
    return f"#define M0 1\n{macros}__global__ void k(const double *a, double *b) {{ {body} }}\n"


def accessor_tree():
    """A header of nested macros that no code uses, as a vector library's swizzles are."""
    options = (
        f"#ifdef OPT{n}\n#define Q{n} inline\n#else\n#define Q{n}\n#endif\n" for n in range(4)
    )
    leaf = "#define L0(a,b,c) Q0 Q1 Q2 Q3 __device__ float a##b##c() const { return a + b + c; }\n"
    levels = (
        f"#define L{n + 1}(a,b,c) L{n}(a,b,c) L{n}(b,c,a) L{n}(c,a,b) L{n}(a,a,b)\n"
        for n in range(5)
    )
    roots = (f"#define GEN{n}(a,b,c) L5(a,b,c)\n" for n in range(12))
    return "".join([*options, leaf, *levels, *roots])
