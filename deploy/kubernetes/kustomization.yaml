# Workers for a Temporal and a PostgreSQL that you already have. Set the image and the address below, then:
#   kubectl create secret generic turnkeeper --from-env-file=FILE    # TURNKEEPER_LEDGER, and any TEMPORAL_API_KEY
#   kubectl create secret generic turnkeeper-agents --from-env-file=FILE    # CODEX_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY
#   kubectl create secret generic turnkeeper-git --from-file=FOLDER    # id_ed25519 and known_hosts, or git-credentials
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [workers.yaml]
patches:
  - path: every-worker.yaml
    target: { kind: Deployment }
images:
  - { name: turnkeeper, newName: registry.example.com/turnkeeper, newTag: "0.4.0" }
configMapGenerator:
  - name: turnkeeper
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=default
      - TURNKEEPER_HOME=/var/lib/turnkeeper/home
      - TURNKEEPER_LISTEN=0.0.0.0:9464
