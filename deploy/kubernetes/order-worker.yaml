apiVersion: apps/v1
kind: Deployment
metadata:
  name: doorbuster-order-worker
spec:
  # More than kafka.partitions would have nothing to store.
  replicas: 2
  selector:
    matchLabels: &labels { app.kubernetes.io/name: doorbuster, app.kubernetes.io/component: order-worker }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: *labels
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8081" }
    spec:
      # Service links would be variables named DOORBUSTER_…, and an unknown setting is an error.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: *labels }
      containers:
        - name: order-worker
          image: doorbuster
          command: [order-worker, run]
          envFrom:
            - secretRef: { name: doorbuster }
          ports:
            - { name: http, containerPort: 8081 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 3
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: doorbuster-order-worker
spec:
  selector: { app.kubernetes.io/name: doorbuster, app.kubernetes.io/component: order-worker }
  ports:
    - { name: http, port: 8081, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: doorbuster-order-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: doorbuster, app.kubernetes.io/component: order-worker }
