# Thrust and CUB choose their own grids, so a fence confines them and a clamp does not.
models:
  - {name: sort, handler: build/libsort.so, lane: bulk}
  - {name: score}    # A built-in cheap model, in the fast lane.
