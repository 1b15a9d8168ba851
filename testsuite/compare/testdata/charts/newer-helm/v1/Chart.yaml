{apiVersion: v2, name: newer-helm, version: 1.0.0}
