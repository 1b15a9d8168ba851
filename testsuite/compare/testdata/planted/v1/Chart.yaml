{apiVersion: v2, name: planted, version: 1.0.0}
