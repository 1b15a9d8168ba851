{apiVersion: v2, name: odd-input, version: 1.0.0}
