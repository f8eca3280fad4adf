# Headless: a cluster address would pin each gRPC connection, and so all of its calls, to one pod.
apiVersion: v1
kind: Service
metadata:
  name: laneway
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: laneway}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# An HTTP connection carries one request at a time, so a cluster address spreads them well enough.
apiVersion: v1
kind: Service
metadata:
  name: laneway-http
spec:
  selector: {app.kubernetes.io/name: laneway}
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
