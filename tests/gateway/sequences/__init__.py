"""A seeded model test: commands in random order, with kills and with two commands at once.

Every message has a marker. The model knows who wrote each and where it belongs, and after each step
the product's own views must agree. A failure is shrunk to the fewest steps that still show it.

    tests/gateway/run --python -m sequences --count 500
    tests/gateway/run --python -m sequences --count 500 --store /tmp/gateways-store
    tests/gateway/run --python -m sequences --count 3 --live
"""
