apiVersion: apps/v1
kind: Deployment
metadata:
  name: doorbuster-gateway
spec:
  selector:
    matchLabels: &labels { app.kubernetes.io/name: doorbuster, app.kubernetes.io/component: gateway }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: *labels
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9080" }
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
        - name: gateway
          image: doorbuster
          command: [gateway]
          envFrom:
            - secretRef: { name: doorbuster }
          env:
            - { name: DOORBUSTER_GATEWAY__THREADS, value: "2" }
            # It goes on serving until every proxy has taken it out.
            - { name: DOORBUSTER_GATEWAY__STOP_DELAY_SECONDS, value: "10" }
          ports:
            - { name: http, containerPort: 8080 }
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
  name: doorbuster-gateway
spec:
  selector: { app.kubernetes.io/name: doorbuster, app.kubernetes.io/component: gateway }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: doorbuster-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: doorbuster, app.kubernetes.io/component: gateway }
---
# A rush is over before an autoscaler reacts, so raise minReplicas ahead of a large sale.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: doorbuster-gateway
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: doorbuster-gateway }
  minReplicas: 2
  maxReplicas: 12
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
