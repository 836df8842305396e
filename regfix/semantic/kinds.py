"""The vocabulary of the resolved tree, which libclang's process shares with ours."""

from enum import IntEnum, IntFlag, auto

# Of the variables that are added to a unit to make its explicit instantiations visible.
INSTANCE_PREFIX = "regfix_instance_"


class Op(IntEnum):
    """A kind of node, with its children. What is not listed here is OPAQUE."""

    # A literal, a `sizeof`, or a template's argument.
    CONSTANT = auto()
    # A variable, an enumerator, `this`, or a function with its explicit template arguments.
    NAME = auto()
    # `threadIdx.x` and its relatives.
    THREAD = auto()
    # (object)
    MEMBER = auto()
    # (pointer, index); an array is cast to a pointer first.
    INDEX = auto()
    DEREFERENCE = auto()
    ADDRESS = auto()
    UNARY = auto()
    BINARY = auto()
    # (target, value), for `=` and `+=` on numbers, pointers and objects that are copied bitwise.
    ASSIGN = auto()
    # (target), for `++` and `--`.
    STEP = auto()
    CONDITIONAL = auto()
    # A conversion or a bitwise copy. If the node is a place, it is the same storage.
    CAST = auto()
    # Each in turn; the last is the result.
    SEQUENCE = auto()
    # (arguments, with `this` first). With no symbol, the first child is the function's address.
    CALL = auto()
    CONSTRUCT = auto()
    # (kernel, grid, block, dynamic shared bytes, stream, arguments)
    LAUNCH = auto()
    # One child for each member or element, unless `detail` is "flat".
    AGGREGATE = auto()
    # (captures)
    LAMBDA = auto()
    # (the variable, or its declaration), by reference if `detail` is "&" and by copy if it is "=".
    CAPTURE = auto()
    # (initializer)
    NEW = auto()
    # It may read and write whatever it can reach, and may be a barrier.
    OPAQUE = auto()

    BLOCK = auto()
    # (initializer)
    DECLARE = auto()
    # (member or base, initializer), in a constructor.
    INITIALIZE = auto()
    # (condition, then, else)
    IF = auto()
    # (condition, step, body); `detail` is "do" where the body comes first.
    LOOP = auto()
    # (value, body)
    SWITCH = auto()
    # (statement); `detail` is "case", "default" or "goto".
    LABEL = auto()
    # `detail` is "break", "continue" or "goto".
    JUMP = auto()
    RETURN = auto()
    # (body, handlers)
    TRY = auto()


class Sort(IntEnum):
    VARIABLE = auto()
    FIELD = auto()
    FUNCTION = auto()
    ENUMERATOR = auto()
    TYPE = auto()


class Storage(IntEnum):
    AUTOMATIC = auto()
    STATIC = auto()
    SHARED = auto()
    # No kernel can write it.
    CONSTANT = auto()


class Trait(IntFlag):
    # Declared outside the project's own files.
    LIBRARY = auto()
    # Clang refused it, or something that it is declared with.
    INVALID = auto()
    PARAMETER = auto()
    # No other translation unit can name it.
    INTERNAL = auto()
    # Code in another language or another binary may: `extern "C"`, or a visibility attribute.
    EXPORTED = auto()
    EXTERN = auto()
    # A structured binding, which is a reference whatever its type says.
    BINDING = auto()
    # A `__device__`, `__constant__` or `__managed__` variable.
    ON_DEVICE = auto()
    KERNEL = auto()
    # A variable or an enumerator of a class or a function.
    MEMBER = auto()
    # It takes `this`.
    METHOD = auto()
    CONST_METHOD = auto()
    # Constructors, destructors, conversions and operators run without being named.
    UNNAMED = auto()
    VIRTUAL = auto()
    DESTRUCTOR = auto()
    # The call operator of a lambda.
    LAMBDA = auto()
    # Made from a template, or from a member of one.
    INSTANCE = auto()
    # A field that shares its storage, as in a union.
    OVERLAID = auto()
    BIT_FIELD = auto()
    MUTABLE = auto()
    # A field that is packed at an offset which its type does not allow.
    MISALIGNED = auto()
