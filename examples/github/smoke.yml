# Builds the stack `ci`, proves it, and destroys it whatever came of that.
name: Smoke

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read
  id-token: write  # For OIDC. No cloud key is stored.

# One at a time, since they share the stack.
concurrency:
  group: daskup-ci
  cancel-in-progress: false

env:
  PULUMI_STACK: ci

jobs:
  smoke:
    # Or a cancel would kill it after five minutes, in the middle of its destroy.
    if: always()
    runs-on: ubuntu-latest
    environment: daskup
    # The steps' own limits add up to less, which leaves time to destroy.
    timeout-minutes: 170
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
        id: install
        run: |
          python -m venv .venv
          .venv/bin/pip install --quiet --requirement requirements.txt
          python -m venv policy/.venv
          policy/.venv/bin/pip install --quiet --requirement policy/requirements.txt
      - uses: aws-actions/configure-aws-credentials@v6
        if: vars.AWS_ROLE
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: 10800
      - uses: google-github-actions/auth@v3
        if: vars.GOOGLE_IDENTITY_PROVIDER
        with:
          workload_identity_provider: ${{ vars.GOOGLE_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GOOGLE_SERVICE_ACCOUNT }}
      - uses: google-github-actions/setup-gcloud@v3
        if: vars.GOOGLE_IDENTITY_PROVIDER
        with:
          install_components: gke-gcloud-auth-plugin
      - name: Up
        # A cancel lets it finish, which is safer than a kill.
        if: always() && steps.install.outcome == 'success'
        timeout-minutes: 90
        run: exec .venv/bin/daskup up --yes --policy-pack policy
      - name: Smoke
        timeout-minutes: 15
        run: .venv/bin/daskup smoke --junit reports/smoke.xml
      - name: Show what went wrong
        if: failure()
        timeout-minutes: 5
        run: |
          .venv/bin/daskup status || true
          .venv/bin/daskup logs || true
      - name: Destroy
        if: always()
        run: |
          # An `up` that was killed leaves its lock behind, and things that Pulumi has not recorded.
          .venv/bin/daskup unlock --yes
          .venv/bin/daskup down --yes
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: smoke
          path: reports/smoke.xml
          if-no-files-found: ignore
