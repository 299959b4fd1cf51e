"""How long each step of a stop may take, in seconds. Whatever waits for a node to stop follows these."""

# From a script's SIGINT until it is killed.
NOTICE_SECONDS = 30
# Until the jobs have also handed in their files, and their followers have read the end.
JOBS_END_SECONDS = NOTICE_SECONDS + 15
# For a node that is told to end by itself: how long its running tasks get, and how long it waits in all.
SPOT_RETREAT_SECONDS = (60, 100)
SIGNAL_RETREAT_SECONDS = (5, 30)
# For the last copy of the results.
COPY_SECONDS = 120
# For a head to answer a request to stop, and again for a node's processes to end.
ANSWER_SECONDS = 30
# From the request until the agent has exited.
STOP_SECONDS = ANSWER_SECONDS + JOBS_END_SECONDS + COPY_SECONDS + ANSWER_SECONDS
# Until its machine has also uploaded the last state and logs.
MACHINE_STOP_SECONDS = STOP_SECONDS + 75
# For how long the head names a node that has retired. A node of that name must not start again any sooner.
RELEASE_SECONDS = 30
