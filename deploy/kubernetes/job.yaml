# A bounded job in shards. docs/deploying.md has the commands.
# A Job has no claim for each index, so the shards' rejects files share this one.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: backfill-rejects
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 4Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: backfill
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 5
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # The job is invalid, so another try is no use.
      - action: FailJob
        onExitCodes: {containerName: runner, operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: backfill}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30 # above execution.shutdown.timeout
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runner
          image: registry.example.com/runner:0.1.0
          # After a clean stop runner exits with 0, which a Job would take for a finished shard.
          command:
            - sh
            - -c
            - |
              trap 'kill $!; wait $!; exit 143' TERM
              runner "$@" &
              wait $!
            - sh
          args:
            - run
            - /etc/runner/bounded.sql
            - --shard=$(SHARD)/3 # as many as completions
            - --metrics=0.0.0.0:9464
            - --log-format=json
            - --set=execution.shutdown.timeout=20s
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - {name: CHECKPOINTS, value: "s3://my-bucket/checkpoints/backfill"}
            - {name: HISTORY, value: "s3://my-bucket/archive"}
            - {name: OUTPUT, value: "s3://my-bucket/backfill"}
          envFrom:
            - secretRef: {name: runner-secrets}
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            # A job has a worker for each core of its limit.
            requests: {cpu: 2, memory: 512Mi}
            limits: {cpu: 2, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          workingDir: /var/lib/runner
          volumeMounts:
            - {name: scripts, mountPath: /etc/runner, readOnly: true}
            - {name: rejects, mountPath: /var/lib/runner}
      volumes:
        - name: scripts
          configMap: {name: runner-scripts}
        - name: rejects
          persistentVolumeClaim: {claimName: backfill-rejects}
