"""The account's vCPU quotas, and AWS's list price."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from daskup.backends.aws.account import Account
from daskup.backends.aws.machines import InstanceType
from daskup.errors import Problem

# By family: Service Quotas' codes for on-demand and for spot.
_QUOTAS = {
    "G and VT": ("L-DB2E81BA", "L-3819A6DF"),
    "P": ("L-417A185B", "L-7212CCBC"),
    "Standard": ("L-1216C47A", "L-34B43A08"),
}
_FAMILIES = {r"(gr?|vt)\d": "G and VT", r"p\d": "P", r"[acdhimrtz]\d": "Standard"}


def quota_problems(
    account: Account, kind: InstanceType, nodes: int, spot: bool, builder: InstanceType | None
) -> Iterator[Problem]:
    spot_nodes = max(nodes - 1, 0) if spot else 0
    needs = Counter(
        {
            (_family(kind), False): (nodes - spot_nodes) * kind.vcpus,
            (_family(kind), True): spot_nodes * kind.vcpus,
        }
    )
    if builder:  # It has ended before the nodes start.
        needs |= Counter({(_family(builder), False): builder.vcpus})
    for (family, is_spot), need in (+needs).items():
        if family is None:
            continue
        code = _QUOTAS[family][is_spot]
        quota = account.call("service-quotas", "get_service_quota", ServiceCode="ec2", QuotaCode=code)[
            "Quota"
        ]["Value"]
        if need > quota:
            market = "spot" if is_spot else "on-demand"
            what = f"need {need} {market} {family} vCPUs, and the quota in {account.region} is {quota:g}"
            request = (
                f"--region {account.region} --service-code ec2 --quota-code {code} --desired-value {need}"
            )
            fix = f"use fewer nodes, or run: aws service-quotas request-service-quota-increase {request}"
            yield Problem("daskup:workers", what, fix)


def hourly_price(account: Account, kind: InstanceType) -> float | None:
    """On demand, in US dollars."""
    terms = {
        "instanceType": kind.name,
        "regionCode": account.region,
        "operatingSystem": "Linux",
        "tenancy": "Shared",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
    }
    wanted = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()]
    # Only a few regions serve the price list, each for all of them.
    products = account.call(
        "pricing", "get_products", region="us-east-1", ServiceCode="AmazonEC2", Filters=wanted
    )
    prices = (
        float(dimension["pricePerUnit"].get("USD", 0))
        for product in products["PriceList"]
        for offer in json.loads(product)["terms"].get("OnDemand", {}).values()
        for dimension in offer["priceDimensions"].values()
    )
    return next(filter(None, prices), None)  # Capacity blocks are listed at 0.


def _family(kind: InstanceType) -> str | None:
    return next((family for pattern, family in _FAMILIES.items() if re.match(pattern, kind.name)), None)
