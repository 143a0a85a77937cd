# kubectl apply -k deploy. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents
resources: [namespace.yaml, template.yaml, warm-pool.yaml]
configMapGenerator:
  - name: sandboxd
    files: [policy.yaml, ceiling.yaml]
    # Under one name, a change reaches the pods that are running.
    options: {disableNameSuffixHash: true}
