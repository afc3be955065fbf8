apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnkeeper-agents
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: turnkeeper, app.kubernetes.io/component: agents }
  template:
    metadata:
      labels: { app.kubernetes.io/name: turnkeeper, app.kubernetes.io/component: agents }
    spec:
      terminationGracePeriodSeconds: 3960
      containers:
        - name: worker
          args: [worker, --role=agents, --max-agents=2, --drain-timeout=65m]
          env:
            - name: CODEX_API_KEY
              valueFrom: { secretKeyRef: { name: turnkeeper-agents, key: CODEX_API_KEY, optional: true } }
            - name: GEMINI_API_KEY
              valueFrom: { secretKeyRef: { name: turnkeeper-agents, key: GEMINI_API_KEY, optional: true } }
            - name: ANTHROPIC_API_KEY
              valueFrom: { secretKeyRef: { name: turnkeeper-agents, key: ANTHROPIC_API_KEY, optional: true } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnkeeper-settlement
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: turnkeeper, app.kubernetes.io/component: settlement }
  template:
    metadata:
      labels: { app.kubernetes.io/name: turnkeeper, app.kubernetes.io/component: settlement }
    spec:
      terminationGracePeriodSeconds: 300
      containers:
        - name: worker
          args: [worker, --role=settlement, --max-settlements=8, --drain-timeout=4m]
