apiVersion: v1
kind: Service
metadata:
  name: mmc-exporter
  labels: {app.kubernetes.io/name: mmc-exporter}
spec:
  selector: {app.kubernetes.io/name: mmc-exporter}
  ports:
    - {name: http, port: 10049, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mmc-exporter
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mmc-exporter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mmc-exporter}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10049, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: exporter
          image: registry.invalid/mmc-exporter # your build of the Dockerfile
          args: [serve, --config.file, /etc/mmc-exporter/mmc.yml, --web.listen-address, ":10049"]
          envFrom:
            - secretRef: {name: mmc-exporter}
          ports:
            - {name: http, containerPort: 10049}
          # By TCP, since TLS and basic auth also cover the health paths.
          readinessProbe: {tcpSocket: {port: http}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/mmc-exporter, readOnly: true}
            - {name: caches, mountPath: /var/lib/mmc-exporter}
      volumes:
        - {name: config, configMap: {name: mmc-exporter}}
        - {name: caches, emptyDir: {}}
