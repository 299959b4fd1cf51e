"""Kubernetes' rules for network policies, by labels and ports, since the test Kubernetes enforces none."""

import ipaddress


def _selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items()


def admits(policy, labels, port, pod=None, address=None):
    """For a pod of the same namespace, or for an address outside it."""
    return _allows([policy], "Ingress", labels, {port}, pod, address)


def connects(policies, source, destination, port, port_name=None):
    """Between two pods of one namespace. As under Cilium, no rule for addresses covers a pod."""
    ports = {port, port_name}
    return _allows(policies, "Egress", source, ports, destination) and _allows(
        policies, "Ingress", destination, ports, source
    )


def _allows(policies, direction, labels, ports, pod, address=None):
    def matches(peer):
        if "ipBlock" in peer:
            return address and ipaddress.ip_address(address) in ipaddress.ip_network(peer["ipBlock"]["cidr"])
        return pod is not None and list(peer) == ["podSelector"] and _selects(peer["podSelector"], pod)

    def applies(rule):
        peers = rule.get("from" if direction == "Ingress" else "to")
        on_port = "ports" not in rule or any(each["port"] in ports for each in rule["ports"])
        return on_port and (not peers or any(map(matches, peers)))

    specs = [each["spec"] for each in policies]
    binding = [
        each for each in specs if direction in each["policyTypes"] and _selects(each["podSelector"], labels)
    ]
    return not binding or any(applies(rule) for each in binding for rule in each.get(direction.lower()) or [])
