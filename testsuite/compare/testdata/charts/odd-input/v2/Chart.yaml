{apiVersion: v2, name: odd-input, version: 2.0.0}
