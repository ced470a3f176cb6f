# An endless job in shards. docs/deploying.md has the commands.
apiVersion: v1
kind: Service
metadata:
  name: events
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: events}
  # A shard that isn't ready has metrics too.
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 9464}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: events
spec:
  replicas: 3
  # A shard that can't start mustn't hold the others up.
  podManagementPolicy: Parallel
  serviceName: events
  selector:
    matchLabels: {app.kubernetes.io/name: events}
  # Each shard's rejects file. The claims outlive the pods and the StatefulSet.
  volumeClaimTemplates:
    - metadata: {name: rejects}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: events}
    spec:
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
          command: [runner]
          args:
            - run
            - /etc/runner/endless.sql
            - --shard=$(SHARD)/3 # as many as replicas
            - --metrics=0.0.0.0:9464
            - --log-format=json
            - --set=execution.shutdown.timeout=20s
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - {name: CHECKPOINTS, value: "s3://my-bucket/checkpoints/events"}
            - {name: HISTORY, value: "s3://my-bucket/archive"}
            - {name: OUTPUT, value: "s3://my-bucket/events"}
            - {name: KAFKA, value: "kafka:9092"}
            - {name: TOPIC, value: events}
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
