class CudaMemoryResource:
    pass


class ManagedMemoryResource:
    pass


class CudaAsyncMemoryResource:
    def __init__(self, **_):
        pass


class _Adaptor:
    def __init__(self, upstream, **_):
        self._upstream = upstream

    def get_upstream(self):
        return self._upstream


class LimitingResourceAdaptor(_Adaptor):
    pass


class TrackingResourceAdaptor(_Adaptor):
    pass


class StatisticsResourceAdaptor(_Adaptor):
    pass


class PoolMemoryResource(_Adaptor):
    def __init__(self, upstream, initial_pool_size):
        super().__init__(upstream)
        self.pool_size = lambda: initial_pool_size


_current = [CudaMemoryResource()]
set_current_device_resource = _current.append


def get_current_device_resource():
    return _current[-1]
