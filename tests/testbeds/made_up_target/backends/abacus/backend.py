from daskup.backends.local.backend import LocalBackend


class AbacusBackend(LocalBackend):
    pass
