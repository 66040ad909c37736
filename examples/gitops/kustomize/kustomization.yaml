# kubectl apply -k examples/gitops/kustomize
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [resources.yaml]
configurations: [oxherd-references.yaml]
# The name gets a hash, so old pods keep the old code until they have drained.
configMapGenerator:
  - name: mail-code
    files: [mail.py]
