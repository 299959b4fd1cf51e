"""The program in the pods. Like the agent, it needs only what a Dask image has.

`dask` runs the agent. `keeper` alone holds the service account's token, so no task can use it.
`files` serves the results volume while no head does. `launch` starts the pods of Gateway and of the hub.
"""
