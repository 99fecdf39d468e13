apiVersion: v1
kind: ServiceAccount
metadata: {name: secrets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: secrets}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]} # RBAC cannot narrow this by name.
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [authority]}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch]
    resourceNames:
      - agent-tls
      - any-agent-tls
      - app-tls
      - coordinator-tls
      - forecaster-tls
      - keeper-tls
      - operator-tls
      - scheduler-tls
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: secrets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: secrets}
subjects: [{kind: ServiceAccount, name: secrets}]
---
apiVersion: v1
kind: List
items:
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: secrets}
    spec: &job
      ttlSecondsAfterFinished: 120 # A Job cannot be changed, so it makes way for an upgrade's.
      template:
        metadata:
          labels: {app.kubernetes.io/name: secrets, app.kubernetes.io/part-of: fedmaas}
        spec:
          serviceAccountName: secrets
          restartPolicy: OnFailure
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: fedmaas
              image: localhost/fedmaas:0.1.0
              args: [cluster, secrets]
              resources:
                requests: {cpu: 50m, memory: 64Mi}
                limits: {cpu: 1, memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts: [{name: tmp, mountPath: /tmp}]
          volumes:
            - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}} # Keys pass through it.
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: renew-certificates}
    spec:
      schedule: "@weekly"
      concurrencyPolicy: Forbid
      jobTemplate: {spec: *job}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: secrets}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: secrets}}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 443}, {port: 6443}] # the API server, which no selector can name
