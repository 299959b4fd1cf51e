site_name: daskup
# docs/site_files.py makes the paths start at the repository's root, as the pages' links do.
hooks: [docs/site_files.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid}
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - Overview: README.md
  - docs/tutorial.md
  - docs/concepts.md
  - Guides:
      [docs/nightly.md, docs/teams.md, docs/polars-or-dask.md, docs/training.md, docs/company.md, docs/migrating.md]
  - Targets:
      [docs/local.md, docs/ssh.md, docs/aws.md, docs/gke.md, docs/kubernetes.md, docs/slurm.md, docs/pbs.md]
  - Running code:
      - docs/scripts.md
      - docs/job-options.md
      - docs/jobs.md
      - docs/notebooks.md
      - docs/hub.md
      - docs/polars.md
      - docs/pandas.md
      - docs/performance.md
  - Running a cluster:
      - docs/usage.md
      - docs/configuration.md
      - docs/scaling.md
      - docs/smoke.md
      - docs/costs.md
      - docs/security.md
      - docs/troubleshooting.md
  - Reference: [docs/commands.md, docs/reference.md, docs/python-api.md, docs/support.md, CHANGELOG.md]
  - The project: [docs/architecture.md, docs/contributing.md]
