{apiVersion: v2, name: planted, version: 2.0.0}
