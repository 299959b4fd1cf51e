apiVersion: v2
name: dask-gateway
description: A stand-in for the published chart. It ignores the values that values.yaml does not list.
version: 2026.3.0
appVersion: 2026.3.0
