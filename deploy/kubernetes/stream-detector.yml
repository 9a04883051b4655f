# Workers keep their state in Kafka, so they need no volume and no stable name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stream-detector
data:
  config.toml: |
    source = "kafka://kafka:9092/readings"
    to = "kafka://kafka:9092/incidents"
    # Keys stay out of the metrics unless you ask for them:
    # name_incidents = 20
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-detector
spec:
  replicas: 2  # at most the topic's partitions
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-detector}
    spec:
      terminationGracePeriodSeconds: 60  # for the last snapshot
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: detector
          image: stream-detector:0.1.0  # built from deploy/Dockerfile, in your registry
          args: [run, --config, /etc/stream-detector/config.toml, --listen, "0.0.0.0:8000"]
          envFrom:
            # Such as STREAM_DETECTOR_KAFKA_SASL_PASSWORD.
            - secretRef: {name: stream-detector, optional: true}
          ports:
            - {name: metrics, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}  # raise it with the number of keys
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/stream-detector, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: stream-detector}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
---
# Lists every worker for Prometheus, those that are still restoring too.
apiVersion: v1
kind: Service
metadata:
  name: stream-detector
  labels: {app.kubernetes.io/name: stream-detector}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stream-detector}
  ports:
    - {name: metrics, port: 8000, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-detector
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector}
