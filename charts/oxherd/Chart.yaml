apiVersion: v2
name: oxherd
description: A Kubernetes operator for queue workloads
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"  # scheduler pods select their resources by a field of the spec
