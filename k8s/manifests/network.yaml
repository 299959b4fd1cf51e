service:
  apiVersion: v1
  kind: Service
  metadata:
    name: ${cluster}
    annotations:
      pulumi.com/skipAwait: "true"
  spec:
    type: ClusterIP
    selector: ${head_labels}
    # The head is ready only once the workers have reached it.
    publishNotReadyAddresses: true
    ports: ${service_ports}

load-balancer:
  apiVersion: v1
  kind: Service
  metadata:
    name: ${load_balancer}
    annotations: ${load_balancer_annotations}
  spec:
    type: LoadBalancer
    selector: ${head_labels}
    publishNotReadyAddresses: true
    loadBalancerSourceRanges: ${allowed_cidrs}
    # Keeps the caller's address, for the policy below.
    externalTrafficPolicy: Local
    ports:
      - name: tls-scheduler
        port: ${scheduler_port}

policy:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: ${cluster}
  spec:
    podSelector:
      matchLabels: ${labels}
    policyTypes: [Ingress]
    ingress:
      # Workers listen on ports of their own choosing.
      - from:
          - podSelector:
              matchLabels: ${labels}
      - from: ${clients}
        ports:
          - protocol: TCP
            port: ${scheduler_port}
