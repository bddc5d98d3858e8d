# What the restricted pod security profile asks of every long-running pod.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: Deployment|StatefulSet
    patch: |-
      # Service links would set variables such as REDIS_PORT to URLs.
      - {op: add, path: /spec/template/spec/enableServiceLinks, value: false}
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
      - op: add
        path: /spec/template/spec/securityContext
        value:
          runAsNonRoot: true
          runAsUser: 10001
          runAsGroup: 10001
          fsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
      - op: add
        path: /spec/template/spec/containers/0/securityContext
        value:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
