# Mounted at /etc/laneway, with any model files that you put beside it. With no `models`, the
# built-in ones are served. `docker compose exec laneway sh -c 'kill -HUP 1'` reloads it.
listen: 0.0.0.0:8001
http: 0.0.0.0:8000
metrics: 0.0.0.0:8002
