apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [reach-registry, reach-protocol-tracker, reach-router, reach-scheduler, reach-gateway]
