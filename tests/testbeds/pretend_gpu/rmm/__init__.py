from cuda.core import current_device

from rmm import mr


def reinitialize(pool_allocator, managed_memory, initial_pool_size, **_):
    resource = mr.ManagedMemoryResource() if managed_memory else mr.CudaMemoryResource()
    if pool_allocator:
        if initial_pool_size > current_device()["free"]:
            raise MemoryError("std::bad_alloc: out_of_memory: RMM failure: Maximum pool size exceeded")
        resource = mr.PoolMemoryResource(resource, initial_pool_size)
    mr.set_current_device_resource(resource)
