from types import SimpleNamespace

CUpointer_attribute = SimpleNamespace(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE="pool")


def cuPointerGetAttribute(_attribute, pointer):
    """A pointer is the resource that gave it."""
    return 0, pointer
