- - apiVersion: apps/v1
    kind: Deployment
    metadata:
      annotations:
        pulumi.com/patchForce: 'true'
        pulumi.com/skipAwait: 'true'
      labels:
        app.kubernetes.io/instance: daskup-etl-dev-0123456789
        app.kubernetes.io/name: daskup
      name: daskup-etl-dev-0123456789-head
      namespace: team
    spec:
      replicas: 0
      revisionHistoryLimit: 1
      selector:
        matchLabels:
          app.kubernetes.io/component: head
          app.kubernetes.io/instance: daskup-etl-dev-0123456789
          app.kubernetes.io/name: daskup
      strategy:
        type: Recreate
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
            daskup/files: digest
            karpenter.sh/do-not-disrupt: 'true'
            kubectl.kubernetes.io/default-container: dask
          labels:
            app.kubernetes.io/component: head
            app.kubernetes.io/instance: daskup-etl-dev-0123456789
            app.kubernetes.io/name: daskup
        spec:
          automountServiceAccountToken: false
          containers:
          - args:
            - python
            - /daskup/boot/pod.zip
            - dask
            - --node=head
            - --namespace=team
            - --cluster=daskup-etl-dev-0123456789
            env:
            - name: DASKUP_POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: DASKUP_MACHINE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: FSSPEC_GS_TOKEN
              value: google_default
            - name: LD_LIBRARY_PATH
              value: /usr/local/nvidia/lib64:/usr/local/cuda/lib64
            image: rapidsai/base:26.10-cuda12-py3.13
            livenessProbe:
              exec:
                command:
                - sh
                - -c
                - '! find /daskup/node -maxdepth 1 -name dask.alive -mmin +15 | grep
                  -q .'
              initialDelaySeconds: 60
              periodSeconds: 60
              timeoutSeconds: 20
            name: dask
            readinessProbe:
              exec:
                command:
                - test
                - -e
                - /daskup/node/ready
              periodSeconds: 5
              timeoutSeconds: 5
            resources:
              limits:
                memory: 10312Mi
                nvidia.com/gpu: '1'
              requests:
                cpu: 1200m
                memory: 10312Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
            volumeMounts:
            - mountPath: /daskup/node
              name: node
            - mountPath: /daskup/boot
              name: boot
              readOnly: true
            - mountPath: /daskup/secret
              name: secret
              readOnly: true
            - mountPath: /dev/shm
              name: shm
          - args:
            - python
            - /daskup/boot/pod.zip
            - keeper
            - --node=head
            - --namespace=team
            - --cluster=daskup-etl-dev-0123456789
            env:
            - name: DASKUP_POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: DASKUP_MACHINE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
            image: rapidsai/base:26.10-cuda12-py3.13
            livenessProbe:
              exec:
                command:
                - sh
                - -c
                - '! find /daskup/node -maxdepth 1 -name keeper.alive -mmin +5 | grep
                  -q .'
              initialDelaySeconds: 60
              periodSeconds: 60
              timeoutSeconds: 20
            name: keeper
            resources:
              limits:
                memory: 256Mi
              requests:
                cpu: 10m
                memory: 64Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
            volumeMounts:
            - mountPath: /daskup/node
              name: node
            - mountPath: /daskup/boot
              name: boot
              readOnly: true
            - mountPath: /daskup/account
              name: account
              readOnly: true
          enableServiceLinks: false
          hostname: daskup-etl-dev-0123456789
          nodeSelector:
            daskup/pool: workers
          securityContext:
            runAsNonRoot: true
            runAsUser: 1001
            seccompProfile:
              type: RuntimeDefault
          serviceAccountName: daskup-etl-dev-0123456789
          terminationGracePeriodSeconds: 225
          tolerations:
          - effect: NoSchedule
            key: nvidia.com/gpu
            operator: Exists
          volumes:
          - emptyDir: {}
            name: node
          - emptyDir:
              medium: Memory
              sizeLimit: 10312Mi
            name: shm
          - configMap:
              name: daskup-etl-dev-0123456789
            name: boot
          - name: secret
            secret:
              secretName: daskup-etl-dev-0123456789-head
          - name: account
            projected:
              sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
  - address: tls://daskup-etl-dev-0123456789:8786
    dask:
      daskup:
        device-memory-share: 0.8
        follow-pandas: true
        fuse: true
        jobs:
          gpu_claim: null
          host: null
          protocol: tls
          scheduler:
          - -m
          - distributed.cli.dask_scheduler
          - --protocol=tls
          - --port=<daskup:job_port>
          - --dashboard-address=127.0.0.1:0
          - --preload=daskup_node.dashboard.guard
          - --preload=daskup_node.pandas_compat.preload
          - --preload=daskup_node.jobs.scheduler
        polars-on-gpu: true
        polars-ucx: true
        size-partitions: true
      dataframe:
        backend: cudf
        convert-string: false
        shuffle:
          method: tasks
      distributed:
        client:
          preload:
          - daskup_node.pandas_compat.preload
        comm:
          require-encryption: true
          tls:
            ca-file: /daskup/node/tls/ca.crt
            client:
              cert: /daskup/node/tls/worker.crt
              key: /daskup/node/tls/worker.key
            scheduler:
              cert: /daskup/node/tls/scheduler.crt
              key: /daskup/node/tls/scheduler.key
            worker:
              cert: /daskup/node/tls/worker.crt
              key: /daskup/node/tls/worker.key
        scheduler:
          http:
            routes:
            - daskup_node.dashboard.guard
            - distributed.http.scheduler.prometheus
            - distributed.http.scheduler.info
            - distributed.http.scheduler.json
            - distributed.http.health
            - distributed.http.proxy
            - distributed.http.statics
          idle-timeout: null
          preload:
          - daskup_node.dashboard.guard
        worker:
          http:
            routes:
            - daskup_node.dashboard.guard
            - distributed.http.worker.prometheus
            - distributed.http.health
            - distributed.http.statics
          preload:
          - daskup_node.dashboard.guard
      logging:
        distributed.preloading: warning
        distributed.utils: warning
      scheduler-address: tls://daskup-etl-dev-0123456789:8786
    env:
      CUDA_CACHE_PATH: /daskup/node/kernels/cuda
      CUDA_DEVICE_ORDER: PCI_BUS_ID
      CUDF_SPILL: 'on'
      CUPY_CACHE_DIR: /daskup/node/kernels/cupy
      DASKUP_WARM_UP: cudf
      DASK_CONFIG: /daskup/node/dask.yaml
      DASK_CUDF_SPILL_WARNING: 'False'
      KVIKIO_NTHREADS: '12'
      SPT_NOENV: '1'
      UCX_LOG_FILE: stderr
      UCX_WARN_UNUSED_ENV_VARS: n
    limits: null
    results: gs://lake/results
    scheduler:
      arguments:
      - -m
      - distributed.cli.dask_scheduler
      - --protocol=tls
      - --port=8786
      - --dashboard-address=127.0.0.1:8787
      - --preload=daskup_node.dashboard.guard
      - --preload=daskup_node.pandas_compat.preload
      - --preload=daskup_node.preload
      env: {}
    version: 1
    workers:
      arguments:
      - -m
      - dask_cuda.cli
      - tls://daskup-etl-dev-0123456789:8786
      - --protocol=tls
      - --death-timeout=24h
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --local-directory=/daskup/node/scratch
      - --memory-limit=8649703424
      - --enable-cudf-spill
      - --rmm-async
      - --rmm-maximum-pool-size=13958643712
      - --worker-class=daskup_node.gpu.worker.make_worker
      - --preload=daskup_node.dashboard.guard
      - --preload=daskup_node.pandas_compat.preload
      count: 1
      env: {}
      job_arguments:
      - -m
      - dask_cuda.cli
      - <daskup:job_address>
      - --protocol=tls
      - --death-timeout=24h
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --local-directory=<daskup:job_scratch>
      - --memory-limit=8649703424
      - --enable-cudf-spill
      - --rmm-async
      - --rmm-maximum-pool-size=13958643712
      - --worker-class=daskup_node.gpu.worker.make_worker
      - --preload=daskup_node.dashboard.guard
      - --preload=daskup_node.pandas_compat.preload
      local_directory: null
      name_argument: --name={node}.gpu
      neighbour_arguments: []
      neighbours: []
      node_memory: 10812915712
- - apiVersion: apps/v1
    kind: Deployment
    metadata:
      annotations:
        pulumi.com/patchForce: 'true'
        pulumi.com/skipAwait: 'true'
      labels:
        app.kubernetes.io/instance: daskup-etl-dev-0123456789
        app.kubernetes.io/name: daskup
      name: daskup-etl-dev-0123456789-worker
      namespace: team
    spec:
      replicas: 0
      revisionHistoryLimit: 1
      selector:
        matchLabels:
          app.kubernetes.io/component: worker
          app.kubernetes.io/instance: daskup-etl-dev-0123456789
          app.kubernetes.io/name: daskup
      strategy:
        type: Recreate
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
            daskup/files: digest
            karpenter.sh/do-not-disrupt: 'true'
            kubectl.kubernetes.io/default-container: dask
          labels:
            app.kubernetes.io/component: worker
            app.kubernetes.io/instance: daskup-etl-dev-0123456789
            app.kubernetes.io/name: daskup
        spec:
          automountServiceAccountToken: false
          containers:
          - args:
            - python
            - /daskup/boot/pod.zip
            - dask
            - --node=$(DASKUP_POD)
            - --namespace=team
            - --cluster=daskup-etl-dev-0123456789
            env:
            - name: DASKUP_POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: DASKUP_MACHINE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: FSSPEC_GS_TOKEN
              value: google_default
            - name: LD_LIBRARY_PATH
              value: /usr/local/nvidia/lib64:/usr/local/cuda/lib64
            image: rapidsai/base:26.10-cuda12-py3.13
            livenessProbe:
              exec:
                command:
                - sh
                - -c
                - '! find /daskup/node -maxdepth 1 -name dask.alive -mmin +15 | grep
                  -q .'
              initialDelaySeconds: 60
              periodSeconds: 60
              timeoutSeconds: 20
            name: dask
            readinessProbe:
              exec:
                command:
                - test
                - -e
                - /daskup/node/ready
              periodSeconds: 5
              timeoutSeconds: 5
            resources:
              limits:
                memory: 10312Mi
                nvidia.com/gpu: '1'
              requests:
                cpu: 1200m
                memory: 10312Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
            volumeMounts:
            - mountPath: /daskup/node
              name: node
            - mountPath: /daskup/boot
              name: boot
              readOnly: true
            - mountPath: /daskup/secret
              name: secret
              readOnly: true
            - mountPath: /dev/shm
              name: shm
          - args:
            - python
            - /daskup/boot/pod.zip
            - keeper
            - --node=$(DASKUP_POD)
            - --namespace=team
            - --cluster=daskup-etl-dev-0123456789
            env:
            - name: DASKUP_POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: DASKUP_MACHINE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
            image: rapidsai/base:26.10-cuda12-py3.13
            livenessProbe:
              exec:
                command:
                - sh
                - -c
                - '! find /daskup/node -maxdepth 1 -name keeper.alive -mmin +5 | grep
                  -q .'
              initialDelaySeconds: 60
              periodSeconds: 60
              timeoutSeconds: 20
            name: keeper
            resources:
              limits:
                memory: 256Mi
              requests:
                cpu: 10m
                memory: 64Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
            volumeMounts:
            - mountPath: /daskup/node
              name: node
            - mountPath: /daskup/boot
              name: boot
              readOnly: true
            - mountPath: /daskup/account
              name: account
              readOnly: true
          enableServiceLinks: false
          nodeSelector:
            daskup/pool: workers
          securityContext:
            runAsNonRoot: true
            runAsUser: 1001
            seccompProfile:
              type: RuntimeDefault
          serviceAccountName: daskup-etl-dev-0123456789
          terminationGracePeriodSeconds: 225
          tolerations:
          - effect: NoSchedule
            key: nvidia.com/gpu
            operator: Exists
          volumes:
          - emptyDir: {}
            name: node
          - emptyDir:
              medium: Memory
              sizeLimit: 10312Mi
            name: shm
          - configMap:
              name: daskup-etl-dev-0123456789
            name: boot
          - name: secret
            secret:
              secretName: daskup-etl-dev-0123456789-worker
          - name: account
            projected:
              sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
  - address: tls://daskup-etl-dev-0123456789:8786
    dask:
      daskup:
        device-memory-share: 0.8
        follow-pandas: true
        fuse: true
        jobs:
          gpu_claim: null
          host: null
          protocol: tls
          scheduler:
          - -m
          - distributed.cli.dask_scheduler
          - --protocol=tls
          - --port=<daskup:job_port>
          - --dashboard-address=127.0.0.1:0
          - --preload=daskup_node.dashboard.guard
          - --preload=daskup_node.pandas_compat.preload
          - --preload=daskup_node.jobs.scheduler
        polars-on-gpu: true
        polars-ucx: true
        size-partitions: true
      dataframe:
        backend: cudf
        convert-string: false
        shuffle:
          method: tasks
      distributed:
        client:
          preload:
          - daskup_node.pandas_compat.preload
        comm:
          require-encryption: true
          tls:
            ca-file: /daskup/node/tls/ca.crt
            client:
              cert: /daskup/node/tls/worker.crt
              key: /daskup/node/tls/worker.key
            worker:
              cert: /daskup/node/tls/worker.crt
              key: /daskup/node/tls/worker.key
        scheduler:
          http:
            routes:
            - daskup_node.dashboard.guard
            - distributed.http.scheduler.prometheus
            - distributed.http.scheduler.info
            - distributed.http.scheduler.json
            - distributed.http.health
            - distributed.http.proxy
            - distributed.http.statics
          idle-timeout: null
          preload:
          - daskup_node.dashboard.guard
        worker:
          http:
            routes:
            - daskup_node.dashboard.guard
            - distributed.http.worker.prometheus
            - distributed.http.health
            - distributed.http.statics
          preload:
          - daskup_node.dashboard.guard
      logging:
        distributed.preloading: warning
        distributed.utils: warning
      scheduler-address: tls://daskup-etl-dev-0123456789:8786
    env:
      CUDA_CACHE_PATH: /daskup/node/kernels/cuda
      CUDA_DEVICE_ORDER: PCI_BUS_ID
      CUDF_SPILL: 'on'
      CUPY_CACHE_DIR: /daskup/node/kernels/cupy
      DASKUP_WARM_UP: cudf
      DASK_CONFIG: /daskup/node/dask.yaml
      DASK_CUDF_SPILL_WARNING: 'False'
      KVIKIO_NTHREADS: '12'
      SPT_NOENV: '1'
      UCX_LOG_FILE: stderr
      UCX_WARN_UNUSED_ENV_VARS: n
    limits: null
    results: null
    scheduler: null
    version: 1
    workers:
      arguments:
      - -m
      - dask_cuda.cli
      - tls://daskup-etl-dev-0123456789:8786
      - --protocol=tls
      - --death-timeout=24h
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --local-directory=/daskup/node/scratch
      - --memory-limit=10271850496
      - --enable-cudf-spill
      - --rmm-async
      - --worker-class=daskup_node.gpu.worker.make_worker
      - --preload=daskup_node.dashboard.guard
      - --preload=daskup_node.pandas_compat.preload
      count: 1
      env: {}
      job_arguments:
      - -m
      - dask_cuda.cli
      - <daskup:job_address>
      - --protocol=tls
      - --death-timeout=24h
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
      - --local-directory=<daskup:job_scratch>
      - --memory-limit=10271850496
      - --enable-cudf-spill
      - --rmm-async
      - --worker-class=daskup_node.gpu.worker.make_worker
      - --preload=daskup_node.dashboard.guard
      - --preload=daskup_node.pandas_compat.preload
      local_directory: null
      name_argument: --name={node}.gpu
      neighbour_arguments: []
      neighbours: []
      node_memory: 10812915712
