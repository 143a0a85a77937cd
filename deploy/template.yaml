apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata:
  name: sandboxd
spec:
  podTemplate:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandboxd
          image: registry.example.com/sandboxd-pod # built from Containerfile
          args:
            - --policy=/etc/sandboxd/policy.yaml
            - --listen=0.0.0.0
            - --token-file=/run/sandboxd/token
          ports:
            - {name: files, containerPort: 8080}
            - {name: commands, containerPort: 9090}
          # This fails while the policy is invalid, or over the ceiling.
          readinessProbe:
            httpGet: {path: /v1/health, port: files}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A container's cgroup is read-only, so the policy's limits are only watched.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            # ceiling.yaml is found here without a flag.
            - {name: policy, mountPath: /etc/sandboxd, readOnly: true}
            - {name: token, mountPath: /run/sandboxd, readOnly: true}
            - {name: workspace, mountPath: /workspace}
            - {name: tmp, mountPath: /tmp}
            # Private directories, the history and what undo restores.
            - {name: state, mountPath: /var/tmp}
      volumes:
        - name: policy
          configMap:
            name: sandboxd
            # Listed, so that a pod does not start without its ceiling.
            items:
              - {key: policy.yaml, path: policy.yaml}
              - {key: ceiling.yaml, path: ceiling.yaml}
        - {name: token, secret: {secretName: sandboxd-token, defaultMode: 0440}}
        - {name: workspace, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: state, emptyDir: {}}
