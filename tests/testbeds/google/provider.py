"""The real terraform-provider-google."""

from tests.testbeds.bridge.release import Release

RELEASE = Release("google", "7.33")
READY, download = RELEASE.ready, RELEASE.download
