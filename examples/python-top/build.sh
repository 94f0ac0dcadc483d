#!/bin/sh
# Builds python-top.wasm in the current folder, which holds top.py. It needs: pip install componentize-py
set -eu
rm -rf wit wit_world
tracehost wit wit
componentize-py --wit-path wit --world exporter-plugin componentize top -o component.wasm
tracehost build --component component.wasm
# The same bindings as source, for editors and mypy.
componentize-py --wit-path wit --world exporter-plugin bindings .
