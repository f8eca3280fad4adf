listen: 0.0.0.0:8001
http: 0.0.0.0:8000
metrics: 0.0.0.0:8002
device: cuda
# A client looks the service up again, and so finds new replicas, only when a connection ends.
connections: {max_age: 5min}
