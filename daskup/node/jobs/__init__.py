"""The job server: the queue, and each job's script, scheduler and workers."""
