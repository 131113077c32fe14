# gpuhandled on every node, and one collector. Set the image and the server's address first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpuhandle
  namespace: gpuhandle
data:
  node.conf: |
    [daemon]
    watch = cgroups
    cgroup = /host/cgroup/kubepods.slice

    [cluster]
    servers = tls://nats.gpuhandle.svc:4222
    tls_ca = /secret/ca.pem
    user = node
    password_file = /secret/password
  collector.conf: |
    [cluster]
    mode = collector
    servers = tls://nats.gpuhandle.svc:4222
    tls_ca = /secret/ca.pem
    user = collector
    password_file = /secret/password
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpuhandled
  namespace: gpuhandle
spec:
  selector:
    matchLabels: { app: gpuhandled }
  template:
    metadata:
      labels: { app: gpuhandled }
    spec:
      hostPID: true
      # For the node's own host name, which findings carry.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: gpuhandled
          image: gpuhandle-trace:0.1.0
          args: [--config, /config/node.conf]
          securityContext: { privileged: true }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: secret, mountPath: /secret, readOnly: true }
            - { name: cgroup, mountPath: /host/cgroup, readOnly: true }
            - { name: socket, mountPath: /run/gpuhandle }
            - { name: state, mountPath: /var/lib/gpuhandle }
            - { name: log, mountPath: /var/log/gpuhandle }
      volumes:
        - { name: config, configMap: { name: gpuhandle } }
        - { name: secret, secret: { secretName: gpuhandle-node } }
        - { name: cgroup, hostPath: { path: /sys/fs/cgroup, type: Directory } }
        - { name: socket, hostPath: { path: /run/gpuhandle, type: DirectoryOrCreate } }
        - { name: state, hostPath: { path: /var/lib/gpuhandle, type: DirectoryOrCreate } }
        - { name: log, hostPath: { path: /var/log/gpuhandle, type: DirectoryOrCreate } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gpuhandle-collector
  namespace: gpuhandle
spec:
  serviceName: gpuhandle-collector
  replicas: 1
  selector:
    matchLabels: { app: gpuhandle-collector }
  template:
    metadata:
      labels: { app: gpuhandle-collector }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: collector
          image: gpuhandle-trace:0.1.0
          args: [--config, /config/collector.conf]
          # Root only so that `kubectl exec` sees every user's findings.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: secret, mountPath: /secret, readOnly: true }
            - { name: socket, mountPath: /run/gpuhandle }
            - { name: data, mountPath: /var/lib/gpuhandle, subPath: state }
            - { name: data, mountPath: /var/log/gpuhandle, subPath: log }
      volumes:
        - { name: config, configMap: { name: gpuhandle } }
        - { name: secret, secret: { secretName: gpuhandle-collector } }
        - { name: socket, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
