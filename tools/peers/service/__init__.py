"""The Python models of examples/service, under Laneway, Triton and MLServer."""
