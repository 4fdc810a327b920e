# Tidings on Kubernetes, with your own Postgres and Redis. docs/deployment.md explains the image and the two secrets.
apiVersion: batch/v1
kind: Job
metadata:
  name: tidings-migrate
spec:
  backoffLimit: 5  # a migration fails, unchanged, if it waits 5 s for a lock
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: migrate
          image: tidings:latest
          command: [tidings, migrate]
          envFrom:
            - secretRef: {name: tidings-owner}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidings-web
spec:
  replicas: 2
  selector:
    matchLabels: {app: tidings-web}
  template:
    metadata:
      labels: {app: tidings-web}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # the Service would otherwise define TIDINGS_* variables
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: web
          image: tidings:latest
          command: [tidings, web, --host, 0.0.0.0, --workers, "1"]
          envFrom:
            - secretRef: {name: tidings}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # until the Service stops routing to this pod
          resources:
            requests: {cpu: 500m, memory: 192Mi}
            limits: {memory: 768Mi}  # includes TIDINGS_MAX_SOCKETS sockets
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# It has no probe: it serves no port, and it exits if one of its threads fails.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidings-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: tidings-worker}
  template:
    metadata:
      labels: {app: tidings-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: tidings:latest
          command: [tidings, worker]
          envFrom:
            - secretRef: {name: tidings}
          resources:
            requests: {cpu: 250m, memory: 160Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: tidings
spec:
  selector: {app: tidings-web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidings-web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tidings-web}
