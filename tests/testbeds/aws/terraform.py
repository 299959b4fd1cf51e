"""The real terraform-provider-aws."""

from tests.testbeds.bridge.release import Release

RELEASE = Release("aws", "6.46")
READY, download = RELEASE.ready, RELEASE.download
