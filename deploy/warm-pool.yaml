apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata:
  name: sandboxd
spec:
  replicas: 2
  sandboxTemplateRef: {name: sandboxd}
