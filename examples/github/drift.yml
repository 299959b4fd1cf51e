# Fails if the stack `team` differs from its settings. A cluster that stopped itself is no drift.
name: Drift

on:
  schedule:
    - cron: "17 6 * * 1-5"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write  # For OIDC. No cloud key is stored.

env:
  PULUMI_STACK: team

jobs:
  drift:
    runs-on: ubuntu-latest
    environment: daskup
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # With no command, it only installs the CLI.
      - uses: pulumi/actions@v7
      - name: Install
        run: |
          python -m venv .venv
          .venv/bin/pip install --quiet --requirement requirements.txt
      - uses: aws-actions/configure-aws-credentials@v6
        if: vars.AWS_ROLE
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - uses: google-github-actions/auth@v3
        if: vars.GOOGLE_IDENTITY_PROVIDER
        with:
          workload_identity_provider: ${{ vars.GOOGLE_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GOOGLE_SERVICE_ACCOUNT }}
      - uses: google-github-actions/setup-gcloud@v3
        if: vars.GOOGLE_IDENTITY_PROVIDER
        with:
          install_components: gke-gcloud-auth-plugin
      - name: Drift
        run: .venv/bin/daskup drift
