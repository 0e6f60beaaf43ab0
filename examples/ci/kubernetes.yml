# A campaign in three shards. Build the image from examples/ci/Dockerfile, and apply this in a namespace that admits
# privileged pods. When the Job has ended, either way, kubernetes-report.yml merges the shards.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: highwater
spec:
  # The file system must support flock.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: highwater
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  # A pod that is evicted or killed comes back and resumes its shard. A verdict is final.
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailIndex
        onExitCodes:
          operator: In
          values: [1, 2, 3]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Time to heal and check the run under way.
      terminationGracePeriodSeconds: 120
      containers:
        - name: campaign
          image: highwater:0.1.0
          command:
            - sh
            - -c
            # Kubernetes counts from 0, and shards from 1.
            - >-
              shard=$((JOB_COMPLETION_INDEX + 1));
              exec highwater campaign --target kafka:4.1.2 --sandbox on --runs 30
              --seed "$SEED" --shard "$shard/3" --out "/results/$SEED/shard-$shard"
          env:
            # Change it for each campaign, here and in kubernetes-report.yml.
            - name: SEED
              value: "1000"
            - name: HIGHWATER_CACHE
              value: /results/cache
          securityContext:
            # For user namespaces, /dev/fuse, /dev/net/tun and an unmasked /proc. Without a device plugin, only a
            # privileged container may open those devices.
            privileged: true
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: highwater
