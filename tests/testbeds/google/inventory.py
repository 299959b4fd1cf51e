"""Makes the stand-ins for Google's APIs follow what Pulumi has made, for stories that no test steers."""

from collections import defaultdict

from tests.testbeds.google.web import Reply

# By the end of a listing's path: the class of Pulumi's resources, and the key of the list.
_LISTINGS = {
    "clusters": ("Cluster", "clusters"),
    "networks": ("Network", "items"),
    "subnetworks": ("Subnetwork", "items"),
    "routers": ("Router", "items"),
    "serviceAccounts": ("Account", "accounts"),
    "instances": ("Instance", "items"),
    "disks": ("Disk", "items"),
}


def follow(google, storage):
    describe_cluster, made = google.services["https://container.googleapis.com"], set()

    def respond(request):
        if not (listing := _LISTINGS.get(request.path.rpartition("/")[2])):
            return describe_cluster(request)
        kind, key = listing
        found = [{"name": each.get("accountId"), **each} for each in google.existing(kind).values()]
        return Reply({key: found} if found else {})  # Google leaves out a list that is empty.

    def grant():
        roles = defaultdict(list)
        for each in google.existing("BucketIAMMember").values():
            roles[each["bucket"]].append(each["role"])
        # Pulumi retains a bucket, so only the API deletes one.
        buckets = {each["name"] for each in google.existing("Bucket").values()}
        for bucket in buckets:
            if bucket not in made or storage.objects(bucket) is not None:
                storage.grant(bucket, roles[bucket])
        made.update(buckets)

    google.services |= {f"https://{each}.googleapis.com": respond for each in ("compute", "container", "iam")}
    storage.before_request = grant
