# What both Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # A new version migrates the ledger, and an old worker then exits without draining.
  strategy: { type: Recreate }
  template:
    metadata:
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      # A Service named "temporal" would otherwise set TEMPORAL_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: turnkeeper
          envFrom:
            - configMapRef: { name: turnkeeper }
            - secretRef: { name: turnkeeper }
          ports: [{ name: monitor, containerPort: 9464 }]
          startupProbe: { httpGet: { path: /healthz, port: monitor }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: monitor }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: monitor }, timeoutSeconds: 5 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/turnkeeper }
            # The sandbox hides ~/.ssh from agents and checks.
            - { name: git, mountPath: /home/turnkeeper/.ssh, readOnly: true }
      volumes:
        - { name: state, emptyDir: {} }
        # Root owns these files, so ssh accepts a key that the group can read.
        - { name: git, secret: { secretName: turnkeeper-git, optional: true, defaultMode: 0440 } }
