# The operator, then a folder of resources. Flux reads their health as it is.
# Put your own repository and registry below.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: oxherd, namespace: flux-system}
spec:
  url: https://git.example.com/oxherd.git
  ref: {branch: main}
  interval: 5m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: oxherd, namespace: flux-system}
spec:
  interval: 30m
  releaseName: oxherd
  targetNamespace: oxherd-system
  install: {createNamespace: true}
  chart:
    spec:
      chart: charts/oxherd
      sourceRef: {kind: GitRepository, name: oxherd}
  values:
    images:
      operator: registry.example.com/oxherd-operator:0.1.0
      worker: registry.example.com/oxherd-worker:0.1.0
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: mail, namespace: flux-system}
spec:
  interval: 30m
  retryInterval: 30s  # until the CRDs are there
  sourceRef: {kind: GitRepository, name: oxherd}
  path: examples/gitops/kustomize
  targetNamespace: default
  prune: true
  wait: true
