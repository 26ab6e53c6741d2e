apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
    spec:
      automountServiceAccountToken: false
      # A Service named crossdock-console would set CROSSDOCK_CONSOLE_PORT to a URL.
      enableServiceLinks: false
      # As process 1, Crossdock would not get a SIGTERM that came while it was starting.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: crossdock}
          matchLabelKeys: [app.kubernetes.io/component]
      containers:
        - name: crossdock
          image: crossdock
          terminationMessagePolicy: FallbackToLogsOnError
          envFrom:
            - configMapRef: {name: crossdock}
          # One by one, so that a pod does not start without them, and make an encryption key of its own.
          env:
            - name: CROSSDOCK_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: crossdock, key: CROSSDOCK_DATABASE_URL}
            - name: CROSSDOCK_AMQP_URL
              valueFrom:
                secretKeyRef: {name: crossdock, key: CROSSDOCK_AMQP_URL}
            - name: CROSSDOCK_ENCRYPTION_KEY
              valueFrom:
                secretKeyRef: {name: crossdock, key: CROSSDOCK_ENCRYPTION_KEY}
            - name: CROSSDOCK_OTHER_ENCRYPTION_KEYS
              valueFrom:
                secretKeyRef: {name: crossdock, key: CROSSDOCK_OTHER_ENCRYPTION_KEYS, optional: true}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /run/secrets/crossdock, readOnly: true}
            - {name: ca, mountPath: /etc/crossdock/ca, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: secrets
          secret: {secretName: crossdock-profiles, optional: true, defaultMode: 0440}
        # The authorities that profiles name, as in sslrootcert and caFile.
        - name: ca
          configMap: {name: crossdock-ca, optional: true}
