# A pipeline with mergeproxy beside it. Set the proxy's image and backend, and put your own
# container in place of psql. Needs Kubernetes 1.29 or later.
apiVersion: batch/v1
kind: Job
metadata:
  name: nightly-load
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers:
        # With this restart policy it is a sidecar: it is ready before the pipeline starts, and is
        # stopped when the pipeline ends.
        - name: mergeproxy
          restartPolicy: Always
          image: registry.example.com/mergeproxy:0.1.0
          env:
            - name: MERGEPROXY_BACKEND
              value: host=warehouse.example.com port=5439
            # Only this pod can connect.
            - name: MERGEPROXY_LISTEN
              value: 127.0.0.1:6439
            # The kubelet and Prometheus come from outside it.
            - name: MERGEPROXY_ADMIN_LISTEN
              value: 0.0.0.0:9439
            - name: MERGEPROXY_LOG_FORMAT
              value: json
          ports:
            - name: admin
              containerPort: 9439
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pipeline
          image: postgres:17
          command: [psql, --command, SELECT version()]
          env:
            - name: PGHOST
              value: 127.0.0.1
            - name: PGPORT
              value: "6439"
          # PGUSER, PGPASSWORD and PGDATABASE. The proxy itself holds no password.
          envFrom:
            - secretRef: {name: warehouse-login}
