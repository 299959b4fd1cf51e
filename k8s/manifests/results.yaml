# The first start makes the claim. Pulumi does not own it, so no change of settings can replace it.
claim:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: ${name}
    labels: ${labels}
  spec:
    accessModes: [ReadWriteOnce]
    storageClassName: ${storage_class}
    resources:
      requests:
        storage: ${size}

# Serves the volume while no head does. A client scales it to one, and it scales itself back when idle.
files:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: ${name}
    annotations:
      pulumi.com/skipAwait: "true"
  spec:
    replicas: 0
    strategy:
      type: Recreate
    revisionHistoryLimit: 1
    selector:
      matchLabels: ${labels}
    template:
      metadata:
        labels: ${labels}
        annotations: ${annotations}
      spec:
        serviceAccountName: ${account}
        automountServiceAccountToken: false
        enableServiceLinks: false
        terminationGracePeriodSeconds: 5
        nodeSelector: ${node_selector}
        tolerations: ${tolerations}
        imagePullSecrets: ${pull_secrets}
        securityContext:
          runAsNonRoot: true
          runAsUser: ${user}
          fsGroup: ${user}
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile:
            type: RuntimeDefault
        containers:
          - name: files
            image: ${image}
            imagePullPolicy: ${pull_policy}
            args: ${arguments}
            env: ${env}
            resources:
              requests: {cpu: 50m, memory: 128Mi}
              limits: {memory: 512Mi}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop: [ALL]
            volumeMounts:
              - {name: results, mountPath: /daskup/results}
              - {name: boot, mountPath: /daskup/boot, readOnly: true}
              - {name: account, mountPath: /daskup/account, readOnly: true}
        volumes:
          - name: results
            persistentVolumeClaim:
              claimName: ${claim}
          - name: boot
            configMap:
              name: ${cluster}
          - name: account
            projected:
              sources:
                - serviceAccountToken:
                    path: token
                - configMap:
                    name: kube-root-ca.crt
