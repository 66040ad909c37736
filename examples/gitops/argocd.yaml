# The operator, and a folder of resources that waits for its CRDs. Put your own repository and registry below.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: oxherd, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/oxherd.git
    path: charts/oxherd
    helm:
      valuesObject:
        images:
          operator: registry.example.com/oxherd-operator:0.1.0
          worker: registry.example.com/oxherd-worker:0.1.0
  destination: {server: https://kubernetes.default.svc, namespace: oxherd-system}
  syncPolicy:
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: mail, namespace: argocd}
spec:
  project: default
  source: {repoURL: https://git.example.com/oxherd.git, path: examples/gitops/kustomize}
  destination: {server: https://kubernetes.default.svc, namespace: mail}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, SkipDryRunOnMissingResource=true]
    retry: {limit: 10}
