apiVersion: v2
name: jupyterhub
description: A stand-in for the published chart. It ignores the values that values.yaml does not list.
version: 4.4.0
appVersion: 5.5.0
