def cudaDeviceSynchronize():
    pass


def cudaStreamQuery(_stream):
    pass


def cudaMemPoolTrimTo(pool, _keep):
    pool.trim()
    return (0,)
