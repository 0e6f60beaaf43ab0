# Merges the shards of kubernetes.yml. Its log is the summary, and it fails unless the whole campaign passed.
apiVersion: batch/v1
kind: Job
metadata:
  name: highwater-report
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: report
          image: highwater:0.1.0
          command:
            - sh
            - -c
            - exec highwater report "/results/$SEED"/shard-* --out "/results/$SEED/merged"
          env:
            - name: SEED
              value: "1000"
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: highwater
