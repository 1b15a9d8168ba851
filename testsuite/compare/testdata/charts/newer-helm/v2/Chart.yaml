{apiVersion: v2, name: newer-helm, version: 2.0.0}
