# Redis, Kafka and MySQL are yours to run. Put their DOORBUSTER_… settings and the keys in secrets.env.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gateway.yaml, order-worker.yaml]
secretGenerator:
  - name: doorbuster
    envs: [secrets.env]
images:
  - name: doorbuster
    newName: registry.example.com/doorbuster
    newTag: 0.1.0
